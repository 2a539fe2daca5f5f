"""`botweir demo`, run as a newcomer runs it."""

import asyncio
import re
import shlex
import subprocess
import time
from collections import Counter

import aiohttp
import pytest

from botweir.budget.rules import Rules
from botweir.hosts.gateway.demo import cast
from botweir.hosts.gateway.demo.history import DAYS, made_up_calls
from botweir.settings.parse import parse
from tests.support.docs import examples
from tests.support.gateway import COMMAND, botweir, environment
from tests.support.programs import OWN_CONSOLE, free_port, interrupt
from tests.support.qq import until


async def test_the_story_and_the_dashboard(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (home := tmp_path / "home").mkdir()
    (home / "botweir.yaml").write_text("not: [for the demo")
    log = tmp_path / "demo.log"
    own = {"BOTWEIR_ADMIN_TOKEN": "the-operators-own-token", "BOTWEIR_LLM_KEY": "sk-own"}
    own |= {"http_proxy": f"http://127.0.0.1:{free_port()}"}
    env = environment(own | dict.fromkeys(("TMPDIR", "TEMP"), str(scratch)))
    [line] = [block for block in examples("docs/relay.md", "sh") if block.startswith("python run.py demo")]
    with log.open("wb") as output:
        demo = subprocess.Popen(
            [*COMMAND, *shlex.split(line)[2:]], cwd=home, env=env, stdout=output, stderr=output, **OWN_CONSOLE
        )
    try:
        await until(lambda: "botweir serve" in log.read_text("utf-8", "replace") or demo.poll(), 120)
        shown = log.read_text("utf-8", "replace")
        story = "模拟演示.*SIMULATION.*丢弃 1.*were dropped.*冷却中.*cooling down.*demo-large.*demo-small"
        assert re.search(
            story + ".*回退模型.*fallback.*额度已用完.*Stopped by.*400,000/400,000", shown, re.DOTALL
        )
        url, token = re.search(r"(http://127.0.0.1:\d+)/#token=(\S+)", shown).groups()
        assert token != own["BOTWEIR_ADMIN_TOKEN"]

        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}) as http:
            routes = ("usage", "history?range=30d", "status", "advice", "breakdown", "month")
            usage, history, status, advice, where, month = [
                await (await http.get(f"/api/{route}")).json() for route in routes
            ]
        assert {group["state"] for group in usage["groups"]} == {"normal", "fallback", "stopped"}
        assert history["total_tokens"] > 50_000_000
        assert {finding["kind"] for finding in advice["findings"]} == {"cap", "cache", "unasked"}
        assert all(where["prompt"].values()) and where["added"] and where["cache_breaks"]
        assert not status["problems"]
        assert status["has_monthly_budget"]
        assert [one["nickname"] for one in month["slowed"]] == [cast.member_name(8)]
        interrupt(demo)
        await asyncio.to_thread(demo.wait, 60)
    finally:
        demo.kill()
    assert "Traceback" not in log.read_text("utf-8")
    assert [path.name for path in home.iterdir()] == ["botweir.yaml"]
    assert (demo.returncode, list(scratch.iterdir())) == (0, [])


async def test_once_ends_by_itself_and_a_taken_port_is_explained(tmp_path):
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0) as server:
        code, shown = await botweir("demo", "--port", server.sockets[0].getsockname()[1], cwd=tmp_path)
    assert (code, "Cannot listen" in shown, "Traceback" in shown) == (1, True, False)
    code, shown = await botweir("demo", "--once", cwd=tmp_path)
    assert (code, "Commands still work" in shown, "#token" in shown) == (0, True, False)


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/New_York"])
def test_the_history_obeys_the_limits_that_it_is_shown_with(zone):
    rules, now = Rules(parse(cast.settings(4) | {"timezone": zone})), time.time_ns() // 10**6
    calls, used = made_up_calls(rules, now), Counter()
    limits = {str(group.id): group.limit for group in cast.GROUPS}
    for call in calls:
        day = (call.account, call.day_start)
        assert used[day] < limits[call.account] + (0 if call.model == cast.MAIN else cast.FALLBACK_TOKENS)
        assert rules.calendar.window("day", call.at).start == call.day_start <= call.at < now
        used[day] += call.tokens
    assert len({call.day_start for call in calls}) == DAYS + 1
    month = rules.calendar.window("month", now)
    assert sum(call.cost for call in calls if call.at >= month.start) < rules.settings.monthly_budget * 10**9
