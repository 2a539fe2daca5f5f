"""The real gateway, before a small bot that shows no names and has the habits that each test gives it."""

import asyncio
import itertools
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import pytest
from aiohttp import web

from tests.inference.trial import GROUPS, QUOTE, SETTINGS, Score, Trial, members
from tests.support.gateway import Gateway
from tests.support.llm import MockLLM
from tests.support.programs import free_port
from tests.support.qq import MockQQ, until

ONE_EACH = [(group, members(group)[0]) for group in GROUPS]
QUOTED = "earlier"  # the mock's text of every quoted message


class Bot:
    def __init__(
        self,
        http,
        url,
        *,
        pause=0.0,
        thinks=False,
        is_serial=False,
        sums_up=False,
        stream=False,
        headers=None,
    ):
        self._said = defaultdict(list) if sums_up else None
        self._http, self._url, self._tasks = http, f"{url}/chat/completions", set()
        self.pause, self.thinks, self._stream, self._headers = pause, thinks, stream, headers
        self._turn = asyncio.Semaphore(1 if is_serial else 100)
        self._echoes = itertools.count()
        self.lag = self.refusals = 0

    async def connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for frame in socket:
            if (event := frame.json()).get("post_type") == "message":
                self._tasks.add(asyncio.create_task(self._answer(socket, event)))
        return socket

    async def _answer(self, socket, event):
        async def say(text):
            params = {"group_id": event["group_id"], "message": text}
            await socket.send_json({"action": "send_msg", "params": params, "echo": next(self._echoes)})

        text = "".join(part["data"].get("text", "") for part in event["message"])
        if text == "/ping":
            return await say("pong")
        if (
            text.startswith("/")
            or {"type": "at", "data": {"qq": str(event["self_id"])}} not in event["message"]
        ):
            return None
        text = text.removeprefix("Kitty ")
        text += QUOTED * (QUOTE[0] in event["message"])
        await asyncio.sleep(self.lag)
        if self.thinks:
            await say("thinking")
        await asyncio.sleep(self.pause)
        if self._said is not None:
            if earlier := self._said[event["group_id"]]:
                await self.call("Sum up:\n" + "\n".join(earlier))
            earlier.append(text)
        return await say(await self.call(text))

    async def call(self, text):
        body = {"model": "main", "messages": [{"role": "user", "content": text}], "stream": self._stream}
        async with self._turn, self._http.post(self._url, json=body, headers=self._headers) as response:
            self.refusals += not response.ok
            return await response.text() if response.ok else "my head hurts"


@asynccontextmanager
async def staged(settings=None, **habits):
    async with AsyncExitStack() as stack:
        enter, port = stack.enter_async_context, free_port()
        llm, qq, http = await enter(MockLLM()), await enter(MockQQ()), await enter(aiohttp.ClientSession())
        settings = SETTINGS | {"gateway": {"probation_ms": 0}} | (settings or {})
        gateway = await enter(Gateway(settings, llm=llm.base_url, bot=f"ws://127.0.0.1:{port}/"))
        bot = Bot(http, gateway.base_url, **habits)
        runner = web.ServerRunner(web.Server(bot.connect), shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await qq.dial(gateway.ws_url)
        trial = Trial(gateway, llm, qq, qq.say, says=1 + bot.thinks)
        trial.bot = bot
        yield trial
        assert "Traceback" not in gateway.log()


@pytest.mark.parametrize(
    "habits",
    [{"stream": True}, {"thinks": True, "pause": 0.05}, {"is_serial": True}, {"pause": 1.5}],
    ids=str,
)
async def test_look_alikes_are_told_apart(habits):
    async with staged(**habits) as trial:
        score = Score()
        await trial.ordinary(score, ONE_EACH)
        await trial.alike(score, ONE_EACH, "?")
        await trial.round(score, ONE_EACH, trial.picture)
        assert score == Score(right=9)


async def test_a_bot_that_turns_slow_keeps_its_callers():
    async with staged() as trial:
        score = Score()
        await trial.ordinary(score, ONE_EACH)
        trial.bot.pause = 2
        await trial.alike(score, ONE_EACH, "?")
        assert score == Score(right=6)


async def test_two_accounts_share_the_gateway():
    async with staged() as trial, MockQQ(20000) as second:
        await second.dial(trial.gateway.ws_url)
        await asyncio.gather(trial.qq.say(GROUPS[0], 7, "?"), second.say(GROUPS[1], 8, "?"))
        await until(lambda: trial.qq.replies and second.replies)
        assert sorted((await trial.ledger()).values()) == [(GROUPS[0], 7), (GROUPS[1], 8)]


async def test_a_summary_is_charged_to_the_chat_that_it_sums_up():
    async with staged(sums_up=True) as trial:
        score = Score()
        for _ in range(3):
            await trial.ordinary(score, ONE_EACH)
        assert score == Score(right=15)


async def test_a_scheduled_job_is_nobodys_though_a_command_has_just_come():
    async with staged() as trial:
        await trial.qq.say(GROUPS[0], 7, "/help", at=False)
        await trial.ordinary(Score(), ONE_EACH[1:])
        await trial.bot.call("Write the morning's greeting")
        assert (await trial.gateway.admin("usage"))["callers"] == {"named": 0, "inferred": 2, "unknown": 1}


async def test_an_ordinary_question_overtakes_look_alikes_that_wait():
    async with staged(pause=0.7) as trial:
        for asker in ONE_EACH:
            await trial.qq.say(*asker, "?")
        await trial.qq.say(910004, 7, "a question that nobody else has asked")
        await until(lambda: len(trial.llm.calls) == 4)
        assert [call.messages[0]["content"] for call in trial.llm.calls[2:]] == ["?", "?"]


async def test_a_named_caller_wins():
    async with staged(headers={"X-Botweir-Group": "5", "X-Botweir-User": "6"}) as trial:
        await trial.qq.say(GROUPS[0], 7, "a question that nobody else has asked")
        await until(lambda: trial.qq.replies)
        [call] = (await trial.gateway.admin("calls", group_id=5))["calls"]
        assert (call["user_id"], call["inferred"], await trial.ledger()) == ("6", False, {})


async def test_a_group_with_a_limit_of_zero_spends_nothing_and_keeps_its_commands():
    group = GROUPS[0]
    async with staged({"groups": [{"group_id": group, "daily_token_limit": 0}]}) as trial:
        assert [len(texts) for texts in (await trial.stop(group, 7)).values()] == [1, 2, 2]
        await trial.qq.say(group, 7, "once more")
        await trial.qq.say(group, 8, "/ping", at=False)
        await trial.settle()
        assert (trial.qq.heard(group), len(trial.llm.calls)) == (["stopped", "pong"], 4)


async def test_a_stop_holds_where_the_bot_takes_the_only_word_off():
    async with staged({"groups": [{"group_id": GROUPS[0], "daily_token_limit": 0}]}) as trial:
        await trial.qq.say(GROUPS[0], 7, "Kitty ?")
        await until(lambda: trial.bot.refusals or trial.llm.calls)
        assert not trial.llm.calls


async def test_a_stopped_chat_hears_no_thinking_notice_and_keeps_its_commands():
    group = GROUPS[0]
    async with staged({"groups": [{"group_id": group, "daily_token_limit": 0}]}, thinks=True) as trial:
        await trial.poke(group, 8)  # which the bot ignores
        await trial.ordinary(Score(), ONE_EACH[1:])
        await asyncio.sleep(1)
        trial.bot.lag = 0.3
        await trial.qq.say(group, 7, "a question that nobody else has asked")
        await until(lambda: trial.bot.refusals)
        await trial.qq.say(group, 8, "/ping", at=False)
        await until(lambda: "pong" in trial.qq.heard(group))
        await trial.ordinary(Score(), ONE_EACH[1:2])
        assert trial.qq.heard(group) == ["stopped", "pong"]
        assert trial.qq.heard(GROUPS[1]).count("thinking") == 2


async def test_quoting_another_groups_question_does_not_charge_that_group():
    async with staged(pause=1.5) as trial:  # longer than a look-alike waits
        await trial.qq.say(GROUPS[0], 7, "", before=QUOTE)
        await trial.qq.say(GROUPS[1], 8, QUOTED)
        await trial.qq.say(GROUPS[2], 9, other := "a question that nobody else has asked")
        await until(lambda: len(trial.qq.replies) == 3)
        turns, booked = [call.messages[0]["content"] for call in trial.llm.calls], await trial.ledger()
        assert booked.get(turns.index(QUOTED)) in (None, (GROUPS[0], 7))
        assert booked[turns.index(other)] == (GROUPS[2], 9)


async def test_a_group_stops_at_its_cap_while_the_others_go_on():
    async with staged({"groups": [{"group_id": GROUPS[0], "daily_token_limit": 2000}]}) as trial:
        for _ in range(3):
            await trial.alike(Score(), ONE_EACH, "你好")
        await trial.qq.say(*ONE_EACH[0], "你好")
        await trial.alike(Score(), ONE_EACH[1:], "你好")
        groups = [group for group, _ in (await trial.ledger()).values()]
        assert ([groups.count(group) for group in GROUPS], len(trial.llm.calls)) == ([2, 4, 4], 10)
        assert trial.qq.heard(GROUPS[0])[2:] == ["stopped"]


async def test_a_bare_fallback_model_outlasts_a_limit_set_in_the_chat():
    policy = {"action": "fallback_provider", "fallback_provider_id": "cheap", "fallback_token_limit": "1M"}
    async with staged({"admins": ["7"], "over_limit_policy": policy}) as trial:
        await trial.ordinary(Score(), ONE_EACH[:1])
        await trial.qq.say(GROUPS[0], 7, "/quota set 500", at=False)
        await until(lambda: len(trial.qq.replies) == 2)
        await trial.ordinary(Score(), ONE_EACH[:1])
        await until(lambda: len(trial.llm.calls) == 2)
        assert [call.model for call in trial.llm.calls] == ["main", "cheap"]


async def test_a_call_for_no_chat_is_shown_as_unknown_and_has_the_fallback():
    policy = {"action": "fallback_provider", "fallback_provider_id": "cheap", "fallback_token_limit": 1000}
    settings = {"unattributed_daily_token_limit": 500, "providers": [{"id": "cheap", "model": "cheap"}]}
    async with staged(settings | {"over_limit_policy": policy}) as trial:
        gateway, statuses = trial.gateway, []
        await trial.ordinary(Score(), ONE_EACH)
        body = {"model": "main", "messages": [{"role": "user", "content": "Write the morning's greeting"}]}
        for named in ({}, {}, {}, {"user": "5:6"}):
            async with gateway.http.post(f"{gateway.base_url}/chat/completions", json=body | named) as answer:
                statuses.append(answer.status)
        assert statuses == [200, 200, 402, 200]
        assert [call.model for call in trial.llm.calls[3:]] == ["main", "cheap", "main"]
        assert (await gateway.admin("usage"))["callers"] == {"named": 1, "inferred": 3, "unknown": 2}
