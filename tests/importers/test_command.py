"""`botweir import`, and the gateway that then runs on its result."""

import json
import shlex
import time

import pytest

from botweir import Weir
from botweir.common.text import BotweirError
from botweir.importers.command import apply, gather
from botweir.settings.file import read
from tests.importers.files import CONFIG, OLD, add_runs, history, members, old_plugin, snapshot
from tests.support.docs import ROOT, examples
from tests.support.gateway import Gateway, botweir
from tests.support.llm import MockLLM
from tests.support.weirs import spent

PAGE = "docs/switching-over.md"
REAL_FILES = ROOT.parent / "shared" / "data" / "old-plugin"
PAST = "2026-01-05 08:00"


def astrbot(data, flat=False):
    """Group 1 has spent its day, which began 12 hours ago."""
    reset = time.strftime("%H:%M", time.gmtime(time.time() - 12 * 3600))
    old_plugin(
        data,
        {"limited_groups": ["1", "2"], "daily_token_limit": 2000, "refresh_time": reset},
        flat=flat,
        group_limits={"2": {"daily_token_limit": 1500}},
        group_remarks={"1": "水群"},
        history_usage=history({1: {PAST: 70}}, PAST),
        user_usage_48h=members(1, 7, [(PAST, 70)], PAST),
    )
    add_runs(data, [(time.time() - 60, 1, 2000), (time.time() - 60, 2, 600)])


async def run(source, into):
    config, data = into / "botweir.yaml", into / "botweir-data"
    await apply(gather(source, config), config, data)
    async with Weir(None, data) as weir:
        return read(config), await spent(weir)


async def test_the_gateway_carries_on_where_astrbot_stopped(tmp_path):
    astrbot(tmp_path / "AstrBot" / "data")
    (tmp_path / "lazybot").mkdir()
    (tmp_path / "lazybot" / "application.yaml").write_text(examples(PAGE, "yaml")[0], "utf-8")
    (tmp_path / "botweir.yaml").write_text("# mine\ntimezone: UTC\nhttp_limit: {refill: 8}\n")
    before = snapshot(tmp_path / "AstrBot")
    commands = [shlex.split(line, comments=True)[1:] for line in examples(PAGE, "sh")[0].splitlines()]
    for command in commands:
        code, output = await botweir(*command, cwd=tmp_path)
        assert (code, "Imported the settings" in output) == (0, True), output
    assert snapshot(tmp_path / "AstrBot") == before
    assert (tmp_path / "botweir.yaml").read_text("utf-8").startswith("# mine\n")
    limit = read(tmp_path / "botweir.yaml").http_limit
    assert (limit.capacity, limit.refill) == (30, 8)

    async with MockLLM() as llm, Gateway(llm=llm.base_url, root=tmp_path) as gateway:

        async def call(group):
            body = {"model": "main", "messages": [{"role": "user", "content": "hi"}], "user": f"{group}:7"}
            async with gateway.http.post(f"{gateway.base_url}/chat/completions", json=body) as response:
                await response.read()
                return response.status

        began = time.time()
        assert [await call(group) for group in (1, 2, 2, 3)] == [402, 200, 402, 200]
        # AstrBot, now behind the gateway, records the same calls.
        add_runs(tmp_path / "AstrBot" / "data", [(time.time(), 2, 1000)], took=time.time() - began)
        assert "import" in {note["kind"] for note in (await gateway.admin("activity"))["notes"]}
        code, output = await botweir(*commands[0], cwd=tmp_path)
        assert (code, "botweir-data" in output) == (1, True), output
        await gateway.stop()

    code, output = await botweir(*commands[0], cwd=tmp_path)
    assert (code, "Left out 1 calls" in output, "no new usage" in output) == (0, True, True), output
    async with Weir(None, gateway.data) as weir:
        assert await spent(weir) == {"1": 2070, "2": 1600, "3": 1000}


@pytest.mark.parametrize("given", ["bot", "bot/data", f"bot/data/plugin_data/{OLD}", "flat"])
async def test_any_folder_that_holds_the_files(tmp_path, given):
    astrbot(tmp_path / "bot" / "data")
    astrbot(tmp_path / "flat", flat=True)
    for _ in range(2):
        settings, usage = await run(tmp_path / given, tmp_path)
        assert (settings.daily_token_limit, len(settings.groups), usage) == (2000, 2, {"1": 2070, "2": 600})


async def test_a_key_written_with_its_default_value_is_the_operators(tmp_path):
    astrbot(tmp_path / "data")
    (tmp_path / "botweir.yaml").write_text("daily_token_limit: 1M\n")
    settings, _ = await run(tmp_path / "data", tmp_path)
    assert (settings.daily_token_limit, settings.limited_groups) == (1_000_000, ("1", "2"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_files_as_people_save_and_type_them(tmp_path, encoding):
    config = {
        "limited_groups": "1，2",
        "daily_token_limit": "50万",
        "refresh_time": "4：30",
        "enabled": "true",
    }
    old_plugin(tmp_path / "old", json.dumps(config, indent=2).replace("\n", "\r\n").encode(encoding))
    settings, _ = await run(tmp_path / "old", tmp_path)
    assert (settings.limited_groups, settings.daily_token_limit) == (("1", "2"), 500_000)
    assert settings.refresh_time == "04:30"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (CONFIG, b'{"limited_groups": ["1"', "line 1"),
        (CONFIG, b"{}", "none of the old plugin's settings"),
        (CONFIG, b'{"refresh_time": "25:00"}', "refresh_time"),
        (CONFIG, b'{"daily_token_limit": "lots"}', "daily_token_limit"),
        ("group_limits.json", b"", "not valid JSON"),
        ("group_limits.json", b"[1]", "keys and values"),
        ("group_limits.json", b'{"1": 5, "1": 6}', "twice"),
        ("group_limits.json", b'{"1": {"daily_token_limit": true}}', "1.daily_token_limit"),
        ("group_remarks.json", '{"1": "技术交流"}'.encode("gbk"), "UTF-8"),
        ("history_usage.json", b"[" * 100_000, "deeply nested"),
        ("history_usage.json", b'{"version": 2, "groups": {}}', "version 2"),
        ("history_usage.json", b'{"groups": {"1": {"hours": {"noon": 1}}}}', "'noon'"),
        ("user_usage_48h.json", b'{"groups": {"1": {"users": []}}}', "groups.1"),
        ("cmd_config.json", b'{"platform": 3}', "platform"),
        ("data_v4.db", b"not a database" * 100, "not a database"),
        ("application.yaml", b"rate-limit: [", "line 1"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
async def test_a_damaged_file_is_named_and_changes_nothing(tmp_path, name, content, cause):
    astrbot(tmp_path / "old", flat=True)
    (tmp_path / "old" / name).write_bytes(content)
    before = snapshot(tmp_path)
    with pytest.raises(BotweirError) as raised:
        await run(tmp_path / "old", tmp_path)
    assert name in raised.value.text.en
    assert cause in raised.value.text.en
    assert snapshot(tmp_path) == before


async def test_damage_deep_in_the_statistics_changes_nothing(tmp_path):
    astrbot(tmp_path / "old", flat=True)
    add_runs(tmp_path / "old", [(PAST, 1, 10)] * 3000)
    with (tmp_path / "old" / "data_v4.db").open("r+b") as file:
        file.seek(40 * 4096)
        file.write(b"\xff" * 4096)
    before = snapshot(tmp_path)
    code, output = await botweir("import", "old", cwd=tmp_path)
    assert (code, "data_v4.db" in output, "Traceback" in output) == (1, True, False), output
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("given", "cause"),
    [("", "nothing to import"), ("missing", "does not exist"), ("n" * 300, "cannot be imported|not exist")],
    ids=["empty", "missing", "impossible"],
)
def test_a_wrong_path_is_said_to_be_one(tmp_path, given, cause):
    with pytest.raises(BotweirError, match=cause):
        gather(tmp_path / given, tmp_path / "botweir.yaml")


if REAL_FILES.is_dir():

    async def test_files_that_the_old_plugin_wrote(tmp_path):
        settings, usage = await run(REAL_FILES, tmp_path)
        groups = json.loads((REAL_FILES / "history_usage.json").read_bytes())["groups"]
        assert usage == {group: entry["total_tokens"] for group, entry in groups.items()}
        assert [row.daily_token_limit for row in settings.groups] == [4_000_000, 3000, 2000, None]
