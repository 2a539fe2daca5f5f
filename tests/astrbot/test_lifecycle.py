"""Installing, configuring, reloading, disabling and killing the plugin."""

import asyncio
import io
import os
import shutil
import zipfile

import aiohttp
import pytest
import pytest_asyncio

from botweir.admin.api.routes import AdminApi
from tests.support.astrbot import (
    ADMIN,
    BOTWEIR,
    HOST,
    NOT_INSTALLED,
    PLATFORM_ID,
    PLUGIN,
    PROBE,
    VERSIONS,
    Rig,
)
from tests.support.llm import Answer
from tests.support.programs import free_port

pytestmark = pytest.mark.asyncio(loop_scope="module")

LIMITS = {
    "daily_token_limit": "5K",
    "block_message": "stop",
    "commands": [{"name": "bp", "capacity": 1, "refill_period": 1, "unit": "hours", "scope": "channel"}],
    "send_cooldown_message": False,
}


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request, tmp_path_factory):
    """Every test here runs on a plugin that was installed from a zip through the WebUI."""
    source = shutil.copytree(BOTWEIR, tmp_path_factory.mktemp("zip") / "botweir-main", ignore=NOT_INSTALLED)
    (source / "requirements.txt").unlink()  # or AstrBot would install packages
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for path in (source, *source.rglob("*")):
            file.write(path, path.relative_to(source.parent))
    async with Rig({PROBE: None}, version=request.param) as rig:
        upload = aiohttp.FormData()
        upload.add_field("file", archive.getvalue(), filename="botweir.zip")
        installed = await rig.api("/api/plugin/install-upload", upload)
        assert installed["status"] == "ok", (installed, rig.log()[-3000:])
        yield rig


async def plugin(rig, action):
    assert (await rig.api(f"/api/plugin/{action}", {"name": PLUGIN}))["status"] == "ok"


async def booked(rig, group):
    return sum(call["used_tokens"] for call in await rig.ledger(group))


async def test_it_guards_as_installed(rig, group):
    rig.llm.script = lambda body: Answer(prompt_tokens=999_900)
    assert await rig.tell(group, 1, "hi") == ["ok"]
    assert "额度已用完" in (await rig.tell(group, 1, "hi"))[0]
    assert await rig.faults() == {}


async def test_every_admin_route_is_served_and_only_behind_the_sign_in(rig):
    headers = {"Authorization": f"Bearer {await rig.login()}"}
    for method, name in AdminApi.routes:
        url = f"{rig.url}/api/plug/{PLUGIN}/{name}"
        async with rig.http.request(method, url) as response:
            assert response.status == 401, name
        async with rig.http.request(method, url, headers=headers) as response:
            assert response.headers["Cache-Control"] == "no-store" and response.status in (200, 400), name


async def test_the_pickers_offer_what_astrbot_has(rig):
    choices = await rig.admin("choices")
    assert [provider["id"] for provider in choices["provider"]] == ["main", "cheap"]
    commands = {command["id"]: command["aliases"] for command in choices["command"]}
    assert (commands["bp"], commands["osu card"], commands["roll"]) == (["best"], ["osu c"], [])


async def test_the_dashboard_and_astrbots_form_never_disagree(rig, group):
    await rig.configure(daily_token_limit="50万", block_message="stop")
    assert (await rig.admin("settings"))["values"]["daily_token_limit"] == 500_000
    assert (await rig.admin("group", {"group_id": str(group), "set": {"daily_token_limit": "1k"}}))["saved"]
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]

    shown = (await rig.api("/api/config/get", plugin_name=PLUGIN))["data"]["config"]
    assert shown == rig.form()
    assert (shown["daily_token_limit"], shown["groups"][0]["daily_token_limit"]) == ("50万", "1000")
    before = (await rig.admin("settings"))["values"]
    assert (await rig.api("/api/config/plugin/update", shown, plugin_name=PLUGIN))["status"] == "ok"
    assert (await rig.admin("settings"))["values"] == before


async def test_a_mistake_in_the_form_keeps_the_last_good_settings_and_names_the_key(rig, group):
    await rig.configure(daily_token_limit="1K", block_message="stop")
    await rig.configure(daily_token_limit="2K", block_message="{usde}")
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]
    assert "block_message" in (await rig.problems())["settings"]
    assert "block_message: '{usde}'" in rig.log()
    await rig.until(lambda: "block_message" in "".join(rig.qq.heard(None, ADMIN)))

    # Mending it on the dashboard brings the rest of that save into force.
    await rig.admin("settings", {"set": {"block_message": "halt"}})
    assert await rig.faults() == {}
    assert await rig.tell(group, 1, "hi") == ["ok"]


@pytest.mark.parametrize("change", ["reload", "update"])
async def test_calls_in_flight_or_waiting_are_charged_and_capped_across_a_reload(rig, group, change):
    await rig.configure(**LIMITS)
    assert await rig.tell(group, 1, "/bp", at=False) == ["bp done"]
    gate = asyncio.Event()
    rig.llm.script = lambda body: Answer(gate=gate, tool=("lookup", {"key": "k"}))
    await rig.qq.say(group, 1, "an endless tool loop")
    await rig.until(lambda: rig.llm.in_flight)
    await rig.qq.say(group, 2, "/many 3", at=False)
    if change == "update":
        os.utime(rig.data / "plugins" / PLUGIN / "src/botweir/weir.py")
    loads = rig.log().count(PLUGIN)
    reloading = asyncio.create_task(plugin(rig, "reload"))
    await rig.until(lambda: rig.log().count(PLUGIN) > loads + 3)
    for user in range(3, 8):
        await rig.qq.say(group, user, "/many 3", at=False)
    if change == "reload":
        await reloading
    gate.set()
    await reloading
    await rig.drain()
    assert rig.llm.billed() == await booked(rig, group) == 5000
    assert await rig.tell(group, 1, "/bp", at=False) == []


async def test_nothing_slips_or_fails_while_an_update_lets_calls_end(rig, group):
    """A waiting call's refusal stays quiet, a job waits, and a call made but not yet begun is booked."""
    await rig.configure(daily_token_limit="1K", block_message="stop", admission={"max_waiters": 1})
    gate = asyncio.Event()
    rig.llm.script = lambda body: Answer(gate=gate)

    async def has_let_go():
        return (await rig.admin("usage")).get("status") == "error"

    await rig.api("/api/plug/probe/make_call", {})
    try:
        for user in (1, 2, 3):
            await rig.qq.say(group, user, "/gen", at=False)
        [busy] = await rig.until(lambda: rig.qq.heard(group))  # so one call runs and one waits
        os.utime(rig.data / "plugins" / PLUGIN / "src/botweir/weir.py")
        updating = asyncio.create_task(plugin(rig, "reload"))
        await rig.until(has_let_go)
        late_call = asyncio.create_task(rig.api("/api/plug/probe/begin_call", {}))
        await rig.until(lambda: rig.llm.in_flight == 2)
        job = asyncio.create_task(rig.run_job(f"{PLATFORM_ID}:GroupMessage:{group + 500_000}"))
        assert (await asyncio.wait([job], timeout=2))[1], "the job did not wait"
    finally:
        gate.set()
    await asyncio.gather(updating, late_call)
    await rig.drain()
    assert (sorted(rig.qq.heard(group)), await job) == (sorted([busy, "ok", "stop"]), "completed")
    accounts = (group, group + 500_000, "@unattributed")
    assert [await booked(rig, account) for account in accounts] == [1000] * 3


async def test_a_call_made_before_an_update_and_begun_after_it_is_served_and_booked(rig):
    await rig.configure()
    before = await booked(rig, "@unattributed")
    await rig.api("/api/plug/probe/make_call", {})
    os.utime(rig.data / "plugins" / PLUGIN / "src/botweir/weir.py")
    await plugin(rig, "reload")
    assert await rig.api("/api/plug/probe/begin_call", {}) == {"answer": "ok"}
    assert await booked(rig, "@unattributed") == before + 1000


async def test_no_call_to_qq_is_cancelled_when_qq_is_slow(rig, group):
    """An answer that meets a call just cancelled ends AstrBot's connection to QQ."""
    sending, answer = asyncio.Event(), asyncio.Event()

    async def stall_on_the_alert(reply):
        if reply.user == ADMIN and str(group) in reply.text:
            sending.set()
            await answer.wait()

    await rig.configure(**LIMITS)
    rig.qq.on_reply = stall_on_the_alert
    try:
        await rig.qq.say(group, 1, "/many 4", at=False)
        await rig.until(lambda: sending.is_set())
        await rig.admin("choices")  # gives up on the list of groups
        os.utime(rig.data / "plugins" / PLUGIN / "src/botweir/weir.py")
        await plugin(rig, "reload")
    finally:
        answer.set()
    await rig.drain()
    assert await rig.tell(group, 1, "hi") == ["ok"]
    assert (await rig.api("/api/plug/probe/state"))["cancelled"] == 0


async def test_disabling_leaves_astrbot_as_it_was(rig, group):
    await rig.configure(**LIMITS | {"daily_token_limit": "1K"})
    await rig.tell_elsewhere(group, 1, "hi")
    gate = asyncio.Event()
    rig.llm.script = lambda body: Answer(gate=gate)
    await rig.qq.say(group, 1, "in flight")
    await rig.until(lambda: rig.llm.in_flight)
    assert (await rig.api("/api/plug/probe/wrapped"))["wrapped"]

    await plugin(rig, "off")
    assert (await rig.api("/api/plug/probe/wrapped"))["wrapped"] == []
    assert (await rig.admin("usage"))["status"] == "error"
    gate.set()
    await rig.drain()
    answers = [await rig.tell(group, 1, text, at=False) for text in ("/hello", "/bp", "/bp")]
    assert answers == [["ok"], ["bp done"], ["bp done"]]

    await plugin(rig, "on")
    first = (await rig.ledger(group))[0]
    assert (first["excerpt"], first["used_tokens"], first["estimated"]) == ("in flight", 1000, False)
    assert await rig.tell(group, 1, "hi") == ["stop"]
    assert (await rig.admin("usage", group_id=group))["groups"][0]["used_tokens"] == 2000


async def test_messages_under_way_leave_no_trace_of_a_disabled_botweir(rig, group):
    await rig.configure(event_limit={"rate": "0.25", "capacity": 1, "timeout_ms": 5000, "scope": "global"})
    gate, first = asyncio.Event(), len(rig.log())

    async def stall_on_the_thought(reply):
        if reply.group == group:
            await gate.wait()

    rig.qq.on_reply = stall_on_the_thought
    try:
        assert await rig.ask(group, 1, "think aloud") == ["thinking"]
        await rig.post_elsewhere(group, 2, "waiting for the flood limit")
        await plugin(rig, "off")
    finally:
        gate.set()
    await rig.drain()
    wrapped = (await rig.api("/api/plug/probe/wrapped"))["wrapped"]
    await plugin(rig, "on")
    assert (wrapped, "neither metered nor limited" in rig.log()[first:]) == ([], False)


async def test_after_kill_9_every_delivered_reply_is_booked_and_limits_stand(rig, group):
    await rig.configure(**LIMITS, groups=[{"group_id": group + 500_000, "daily_token_limit": -1}])
    assert await rig.tell(group, 1, "/bp", at=False) == ["bp done"]
    assert await rig.tell(group, 1, "/many 6", at=False) == ["stop", "served 5"]
    await rig.configure(daily_token_limit="lots")
    busy = group + 500_000

    async def kill_mid_burst(reply):
        if len(rig.qq.heard(busy)) == 8:
            rig.process.kill()

    rig.qq.on_reply = kill_mid_burst
    rig.llm.script = lambda body: Answer(f"{len(rig.llm.calls)}", delay=len(rig.llm.calls) / 100)
    for user in range(1, 26):
        await rig.qq.say(busy, user, "/gen", at=False)
    await asyncio.wait_for(rig.process.wait(), 180)
    rig.qq.on_reply = None
    await rig.start()

    assert len(rig.qq.heard(busy)) * 1000 <= await booked(rig, busy) <= rig.llm.billed() - 5000
    assert await rig.tell(group, 1, "/bp", at=False) == []
    assert await rig.tell(group, 1, "hi") in ([], ["stop"]), "the restart may outlast the notice's minute"
    assert "daily_token_limit" in (await rig.problems())["settings"]


async def test_usage_cooldowns_and_alerts_survive_a_clean_restart(rig, group):
    def alerts():
        return [line for line in "\n".join(rig.qq.heard(None, ADMIN)).splitlines() if str(group) in line]

    await rig.configure(**LIMITS | {"daily_token_limit": "10K"})
    await rig.tell(group, 1, "/bp", at=False)
    await rig.tell(group, 1, "/many 8", at=False)
    await rig.until(alerts)
    await rig.stop()
    assert rig.process.returncode == 0
    await rig.start()
    assert await rig.tell(group, 1, "/bp", at=False) == []
    assert (await rig.tell(group, 1, "/many 9", at=False))[-1] == "served 2"
    assert rig.llm.billed() == await booked(rig, group) == 10_000
    await rig.until(lambda: "已停止" in alerts()[-1])
    assert len(alerts()) == 2


async def test_calls_are_booked_until_ctrl_c_has_ended_astrbot(rig, group):
    await rig.configure(daily_token_limit="100M")  # room for two of the largest holds learned so far
    gate, busy = asyncio.Event(), group + 500_000
    rig.llm.script = lambda body: Answer(gate=gate)
    try:
        await rig.qq.say(group, 1, "never answered")
        await rig.qq.say(group, 2, "/once", at=False)
        await rig.until(lambda: rig.llm.in_flight == 2)
        rig.llm.script = lambda body: Answer(delay=0.1, tool=("lookup", {"key": str(len(rig.llm.calls))}))
        await rig.qq.say(busy, 1, "an endless tool loop")
        await rig.until(lambda: len(rig.llm.calls) > 3)
        await rig.stop()
    finally:
        gate.set()
    assert rig.process.returncode == 0
    await rig.start()
    assert [call["estimated"] for call in await rig.ledger(group)] == [True, True]
    # Only the step that AstrBot cut off may lack its usage.
    exact = sum(call["used_tokens"] for call in await rig.ledger(busy) if not call["estimated"])
    assert rig.llm.billed(since=2) - exact in (0, 1000)


async def test_a_store_that_cannot_be_used_switches_no_limit_off(rig, group):
    """AstrBot does not bring the redis package."""
    await rig.configure(**LIMITS | {"daily_token_limit": "1K"})
    await rig.configure(**LIMITS | {"store": f"redis://{HOST}:{free_port()}"})
    assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["stop"]]
    await rig.stop()
    await rig.start()
    assert "ok" not in await rig.tell(group, 1, "hi")
    assert "pip install redis" in (await rig.problems())["settings"]
    await rig.configure()
    assert await rig.faults() == {}
