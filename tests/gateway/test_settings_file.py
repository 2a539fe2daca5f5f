"""botweir.yaml as people save it, and as the dashboard changes it."""

import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir.common.problems import Problems
from botweir.common.text import BotweirError
from botweir.settings.document import Document
from botweir.settings.file import SettingsFile, read
from botweir.settings.parse import dump, parse
from botweir.settings.rewrite import rewrite
from tests.support.qq import until

TYPED = """\
# 我的机器人
refresh_time: 4:30
daily_token_limit: 50万   # enough
limited_groups: 10001，010002
admins: [1, "2",   # the owner
         3]
event_limit: {rate: 5,  scope: USER}
over_limit_policy:
    # when spent
    fallback_token_limit: 1,000,000
    fallback_provider_id:
block_message: |
  one
  two

groups:
# the busy one
- group_id: 10001
  daily_token_limit: 10M  # raised
- {group_id: 12345e7, remark: 'no'}

# commands come later
commands:
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "botweir.yaml").write_bytes(TYPED.encode())
    return tmp_path / "botweir.yaml"


def opened(path):
    file = SettingsFile(path, path.parent / "data")
    return file, file.start()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_it_is_read_as_meant_and_written_as_it_was_saved(path, encoding, newline):
    path.write_bytes(TYPED.replace("\n", newline).encode(encoding))
    file, found = opened(path)
    assert (found.refresh_time, found.daily_token_limit) == ("04:30", 500_000)
    assert (found.limited_groups, found.event_limit.scope) == (("10001", "010002"), "user")
    assert found.over_limit_policy.fallback_token_limit == 1_000_000
    assert [(row.group_id, row.remark) for row in found.groups] == [("10001", ""), ("12345e7", "no")]
    await file.save({"daily_token_limit": 7, "enabled": False})
    expected = TYPED.replace("50万", "7") + "enabled: false\n"
    assert path.read_bytes() == expected.replace("\n", newline).encode(encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "groups:\n  - group_id: 1\n  - group_id: 2\n    remrak: x\n",
            "line 4: groups[1].remrak: unknown key",
        ),
        ("groups:\n  - group_id: 1\n  - remark: x\n", "line 3: groups[1].group_id: is required"),
        ("enabled: true\ndaily_token_limit:\n", "line 2: daily_token_limit: an empty value"),
        ("daily_token_limit: 1.000\n", "line 1: daily_token_limit: '1.000' could be"),
        ("enabled: true\nlanguage: en\nenabled: false\n", "line 3: enabled: it appears twice"),
        ("enabled: true\ndaily_limit： 5\nlanguage: en\n", "line 2: this is not YAML. Use an English"),
        ("enabled: true\nlangage:\u00a0en\nadmins: []\n", "line 2: this is not YAML. Retype its spaces"),
        ("daily_token_limit = 5\nlanguage: en\n", "line 1: this is not YAML. Use a colon"),
        ("admins:\n  - 10001\n   - 10002\n", "line 3: this is not YAML"),
        ("event_limit:\n  capacity: 5\n\trate: 5\n", "line 3: this is not YAML. Use spaces"),
        ("enabled: true\nadmins: [1, 2\nlanguage: en\n", "line 2: this is not YAML"),
        ("enabled: true\n\x00\x00\x00", "line 2: this is not UTF-8"),
        (b"enabled: true\n" + "language: en\r\n".encode("utf-16-le"), "line 2: this is not UTF-8"),
        ("enabled: true\n# 每日上限\n".encode("gbk"), "line 2: this is not UTF-8"),
        ("admins: &a [*a]\n", "too deeply nested"),
        ("admins: " + "[" * 5000, "too deeply nested"),
        (
            "k0: &k0 [1]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)),
            "500,000 values",
        ),
        ("#" * (5 << 20), "larger than 4 MiB"),
        ("gateway:\n  llm: https://me:secret@llm.example\n", "line 2: gateway.llm: the address must not"),
        ("gateway:\n  llm_key_env: sk-secret\n", "line 2: gateway.llm_key_env: give the name"),
        ('store: "redis://:secret@host\n', "line 1: this is not YAML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_line_and_quotes_no_secret(path, text, message):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(BotweirError) as caught:
        read(path)
    assert message in caught.value.text.en
    assert "secret" not in caught.value.text.en.replace(str(path), "")


def set_in(key, name, value):
    return lambda values: values[key].update({name: value})


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (lambda v: v["groups"][0].update(remark="水群"), "# raised\n", "# raised\n  remark: 水群\n"),
        (lambda v: v["groups"][0].update(daily_token_limit=None), "10M", "null"),
        (lambda v: v["groups"][1].update(daily_token_limit=5), "'no'}", "'no', daily_token_limit: 5}"),
        (lambda v: v["groups"].pop(), "- {group_id: 12345e7, remark: 'no'}\n", ""),
        (lambda v: v["groups"].append({"group_id": 3}), "'no'}\n", "'no'}\n- {group_id: \"3\"}\n"),
        (lambda v: v["admins"].remove("1"), '[1, "2",', '["2",'),
        (lambda v: v["admins"].append("4"), "3]", '3, "4"]'),
        (set_in("event_limit", "rate", "0.5"), "rate: 5", "rate: 0.5"),
        (set_in("over_limit_policy", "fallback_provider_id", "a: b"), "provider_id:", 'provider_id: "a: b"'),
        (lambda v: v.update(block_message="{used}"), "|\n  one\n  two", '"{used}"'),
        (lambda v: v["send_limit"].update(rate=2), "commands:\n", "commands:\nsend_limit:\n  rate: 2\n"),
    ],
)
async def test_a_change_touches_nothing_else(path, edit, old, new):
    file, found = opened(path)
    edit(values := dump(found))
    await file.save(values)
    assert path.read_text("utf-8") == TYPED.replace(old, new)


ids = st.lists(st.sampled_from(["1", "2", "3", "4", "10001", "12345e7"]), unique=True)
rows = st.fixed_dictionaries(
    {}, optional={"remark": st.text(max_size=8), "daily_token_limit": st.integers(-1, 9)}
)
changes = st.fixed_dictionaries(
    {},
    optional={
        "admins": ids,
        "limited_groups": ids,
        "groups": ids.flatmap(lambda some: st.tuples(*(rows.map({"group_id": n}.__or__) for n in some))),
        "event_limit": st.fixed_dictionaries(
            {}, optional={"capacity": st.integers(1, 9), "enabled": st.booleans()}
        ),
        "over_limit_policy": st.fixed_dictionaries({}, optional={"fallback_token_limit": st.integers(0, 9)}),
        "block_message": st.text(
            st.characters(exclude_characters="{", exclude_categories=["Cs"]), max_size=8
        ),
        "commands": st.sampled_from([[], [{"name": "bp", "capacity": 3, "refill_period": 20}]]),
        "command_prefixes": st.lists(st.sampled_from(["", ",", "#", "/", "~", "null"])),
    },
)
LAYOUTS = [
    TYPED,
    TYPED.replace("\n", "\r\n"),
    TYPED.replace("\n", "\r"),
    "",
    "# nothing yet",
    "---\n",
    '{"admins": ["1", "2", ], "event_limit": {}, "groups": [{"group_id": 1}, {"group_id": 2, "remark": }]}',
    "---\n  admins:\n    - 1 # one\n    # two\n    -\n      2\n"
    "  event_limit:\n    capacity: 4\n  groups: []\n...\n",
]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.sampled_from(LAYOUTS), st.lists(changes, min_size=1, max_size=3))
def test_any_changes_read_back_as_they_were_made(text, steps):
    for changed in steps:
        document = Document(Path("botweir.yaml"), text.encode())
        old = document.settings()
        new = parse({**dump(old), **changed})
        text = rewrite(document, old, new)
        assert Document(Path("botweir.yaml"), text.encode()).settings() == new, text


async def test_a_change_that_an_anchor_would_spread_is_refused(path):
    path.write_text(text := "event_limit: &both {rate: 5}\nsend_limit: *both\n")
    file, _ = opened(path)
    with pytest.raises(BotweirError, match="by hand"):
        await file.save({"send_limit": {"rate": 6}})
    assert path.read_text() == text


async def test_a_save_never_overwrites_an_edit_by_hand(path):
    file, _ = opened(path)
    path.write_text("language: en\n")
    await file.save({"enabled": False})
    assert path.read_text() == "language: en\nenabled: false\n"
    path.write_text("langage: en\n")
    with pytest.raises(BotweirError, match="line 1: langage"):
        await file.save({"enabled": True})
    assert path.read_text() == "langage: en\n"


async def test_a_save_brings_back_a_deleted_file_with_its_limits(path):
    file, _ = opened(path)
    path.unlink()
    await file.save({"language": "en"})
    assert path.read_text("utf-8") == TYPED + "language: en\n"


@pytest.mark.posix("links and modes differ on Windows")
async def test_a_save_keeps_a_link_and_the_mode(path):
    path.chmod(0o640)
    (link := path.with_name("link.yaml")).symlink_to(path)
    await opened(link)[0].save({"language": "en"})
    assert (link.is_symlink(), path.stat().st_mode & 0o777, read(path).language) == (True, 0o640, "en")


@asynccontextmanager
async def watching(path):
    applied, problems = [], Problems()
    task = asyncio.create_task(opened(path)[0].watch(applied.append, problems))
    await until((path.parent / "data" / "last-good-botweir.yaml").exists)
    try:
        yield applied, problems.current
    finally:
        task.cancel()


@pytest.mark.parametrize("damage", [None, "", "# only a comment\n", TYPED[: TYPED.index("万")], "groups: ["])
async def test_a_damaged_file_changes_nothing_even_across_a_restart(path, damage):
    good = read(path)
    async with watching(path) as (applied, problems):
        path.unlink() if damage is None else path.write_bytes(damage.encode())
        await until(lambda: problems)
        assert not applied
        assert opened(path)[1] == good
        path.write_text("enabled: true\n")
        await until(lambda: not problems)
        assert applied == [parse({})]


async def test_a_file_that_is_still_being_written_is_left_alone(path):
    async with watching(path) as (applied, _):
        with path.open("wb", buffering=0) as file:
            for line in (TYPED + "language: en\n").splitlines(keepends=True):
                file.write(line.encode())
                await asyncio.sleep(0.05)
        await until(lambda: applied)
        assert applied == [read(path)]


@pytest.mark.parametrize("name", ["botweir.yml", "botweir.yaml.txt", "botweir.yml.txt", "botweir.yaml.yaml"])
def test_a_misnamed_file_is_not_passed_over_for_the_defaults(tmp_path, name):
    (tmp_path / name).write_text("daily_token_limit: 5\n")
    with pytest.raises(BotweirError, match=f"{name} is not read"):
        SettingsFile(tmp_path / "botweir.yaml", tmp_path).start()


async def test_a_later_save_under_a_hidden_ending_is_pointed_out(path):
    os.utime(path, (1e9, 1e9))
    async with watching(path) as (_, problems):
        (twin := path.with_name("botweir.yaml.txt")).write_text("monthly_budget: 5\n")
        await until(lambda: "botweir.yaml.txt is not read" in str(problems))
        with pytest.raises(BotweirError, match="is not read"):
            opened(path)[0].check()
        twin.unlink()
        await until(lambda: not problems)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_last_lines_can_be_deleted(path, encoding):
    path.write_bytes(TYPED.encode(encoding))
    file, _ = opened(path)
    path.write_bytes(TYPED[: TYPED.index("groups:\n#")].encode(encoding))
    assert file.check().groups == ()


@pytest.mark.parametrize(("colon", "cause"), [(":\u00a0", "non-breaking"), ("：", "English"), (":", "space")])
def test_a_wrong_colon_after_the_first_key_is_blamed_on_its_own_line(colon, cause):
    with pytest.raises(BotweirError, match=f"line 2: .*{cause}"):
        Document(Path("botweir.yaml"), f"# 说明：\ndaily_limit{colon}5\nenabled: true\n".encode())
