"""Every kind of model call in AstrBot reaches the ledger, under the right caller and purpose."""

import asyncio
import json
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
import pytest_asyncio
from aiohttp import web

from tests.support.astrbot import BOTWEIR, PLATFORM_ID, PLUGIN, PROBE, VERSIONS, Rig
from tests.support.llm import Answer, MockLLM

pytestmark = pytest.mark.asyncio(loop_scope="module")

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PICTURE = [{"type": "image", "data": {"file": f"base64://{PIXEL}"}}]
SEPARATE_SESSIONS = {"platform_settings": {"unique_session": True}}
STREAMING = {"provider_settings": {"streaming_response": True}}


async def gemini(request):
    usage = {"promptTokenCount": 900, "candidatesTokenCount": 100, "thoughtsTokenCount": 500}
    answer = {"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    return web.json_response({"candidates": [answer], "usageMetadata": usage | {"totalTokenCount": 1500}})


async def dify(request):
    events = [{"event": "message", "answer": "word " * 200, "conversation_id": "c"}, {"event": "message_end"}]
    lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=lines, content_type="text/event-stream")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=VERSIONS)
async def shared_rig(request):
    llm = MockLLM()
    llm.app.router.add_post("/{api:.*}/models/{call}", gemini)
    llm.app.router.add_post("/dify/chat-messages", dify)
    providers = {"blind": {"modalities": ["text"]}, "small": {"max_context_tokens": 12_000}}
    plugins = {BOTWEIR: None, PROBE: None}
    async with llm, Rig(plugins, version=request.param, llm=llm, providers=providers) as rig:
        yield rig


def using(rig, provider, *, compress_with="", then=()):
    """AstrBot's settings that choose the model, in this version's layout."""
    if "agent_runner" not in rig.astrbot_config():
        compress = {
            "context_limit_reached_strategy": "llm_compress",
            "llm_compress_provider_id": compress_with,
        }
        models = {"default_provider_id": provider, "fallback_chat_models": list(then)}
        return {"provider_settings": models | compress}
    model = {"provider_id": provider, "fallback_provider_ids": list(then)}
    return {"agent_runner": {"config": {"model": model, "compression": {"provider_id": compress_with}}}}


async def using_dify(rig):
    app = {"dify_api_key": "mock", "dify_api_base": f"{rig.llm.origin}/dify", "dify_api_type": "chat"}
    if "agent_runner" in rig.astrbot_config():
        return {"agent_runner": {"runner_type": "dify", "config": app}}
    runner = {"agent_runner_type": "dify", "dify_agent_runner_provider_id": "dify"}
    provider = {"id": "dify", "type": "dify", "provider_type": "agent_runner", "enable": True}
    await rig.api("/api/config/provider/new", provider | app)
    return {"provider_settings": runner}


async def lines(rig, group, *fields):
    return [tuple(call[field] for field in fields) for call in await rig.ledger(group)]


@pytest.mark.parametrize("settings", [{}, SEPARATE_SESSIONS, SEPARATE_SESSIONS | STREAMING], ids=str)
async def test_the_ledger_equals_the_bill_with_ten_members_talking_at_once(rig, group, settings):
    await rig.configure()
    groups, bill, dice = (group, group + 500_000), Counter(), random.Random(1)

    def script(body):
        said = [message for message in body["messages"] if message["role"] == "user"][-1]
        chat, user = re.search(r"I am (\d+)/(\d+)", json.dumps(said)).groups()
        prompt, output = dice.randrange(500, 5000), dice.randrange(1, 500)
        bill[chat, user] += prompt + output
        tool = ("lookup", {"key": "k"}) if dice.random() < 0.3 else None
        return Answer("ok", prompt, output, dice.randrange(prompt), dice.random() / 20, tool=tool)

    rig.llm.script = script
    async with rig.astrbot_settings(settings):
        for chat in groups:
            for user in range(1, 11):
                await rig.qq.say(chat, user, f"I am {chat}/{user}")
        await rig.drain()
    booked = {
        (str(chat), member["user_id"]): member["used_tokens"]
        for chat in groups
        for member in (await rig.admin("members", group_id=chat))["members"]
    }
    assert len(booked) == 20 and booked == bill
    totals = [(await rig.admin("history", group_id=chat, range="24h"))["total_tokens"] for chat in groups]
    assert sum(totals) == rig.llm.billed()


async def test_a_line_keeps_the_token_kinds_and_the_start_of_what_was_typed(rig, group):
    rig.llm.script = lambda body: Answer(prompt_tokens=1000, cached_tokens=900)
    await rig.tell(group, 7, "一二三四五六七八九十" * 3)
    fields = ("user_id", "nickname", "excerpt", "input_tokens", "cached_tokens", "output_tokens", "estimated")
    assert await lines(rig, group, *fields) == [
        ("7", "user7", "一二三四五六七八九十" * 2, 100, 900, 100, False)
    ]


async def test_other_plugins_calls_are_charged_to_the_sender(rig, group):
    for user, command in enumerate(("/gen", "/chat", "/agent", "/req", "/copied"), 1):
        assert await rig.tell(group, user, command, at=False) == ["ok"]
    assert await lines(rig, group, "user_id", "purpose", "model") == [
        ("1", "plugin", "main"),
        ("2", "plugin", "main"),
        ("3", "plugin", "main"),
        ("4", "chat", "main"),
        ("5", "plugin", "copied"),
    ]
    assert [call.model for call in rig.llm.calls] == ["main"] * 4 + ["copied"]


async def test_a_plugins_provider_that_calls_another_is_charged_once(rig, group):
    await rig.configure(daily_token_limit=1000)
    await rig.tell(group, 1, "/route", at=False)
    assert await rig.tell(group, 1, "/routed", at=False) == ["ok"]
    assert await lines(rig, group, "model", "used_tokens") == [("main", 1000)]
    await rig.configure()


@pytest.mark.parametrize("settings", [{}, STREAMING], ids=str)
async def test_missing_usage_becomes_a_marked_estimate(rig, group, settings):
    rig.llm.script = lambda body: Answer("word " * 400, report_usage=False)
    async with rig.astrbot_settings(settings):
        await rig.tell(group, 1, "hi")
    [call] = await rig.ledger(group)
    assert call["estimated"] and call["input_tokens"] > 0 and 500 <= call["output_tokens"] < 550


async def test_an_empty_answer_that_astrbot_throws_away_is_still_booked(rig, group):
    rig.llm.script = lambda body: Answer("", completion_tokens=4000)
    await rig.tell(group, 1, "/gen", at=False)
    assert await lines(rig, group, "used_tokens", "estimated") == [(4900, False)]


async def test_a_stream_that_is_hung_up_on_is_booked(rig, group):
    assert await rig.tell(group, 1, "/impatient", at=False) == ["hung up"]
    [call] = await rig.until(lambda: rig.ledger(group))
    assert call["purpose"] == "plugin" and call["used_tokens"]


async def test_failed_calls_cost_nothing_and_the_model_that_served_is_booked(rig, group):
    await rig.configure(daily_token_limit=2000)
    rig.llm.script = lambda body: Answer(status=400 if body["model"] == "main" else 200)
    async with rig.astrbot_settings(using(rig, "main", then=["cheap"])):
        assert [await rig.tell(group, 1, "hi") for _ in range(2)] == [["ok"], ["ok"]]
    assert await lines(rig, group, "model", "used_tokens") == [("cheap", 1000)] * 2


async def test_captions_are_metered(rig, group):
    captions = {"provider_settings": {"default_image_caption_provider_id": "cheap"}}
    await rig.configure()
    async with rig.astrbot_settings(using(rig, "blind")), rig.astrbot_settings(captions):
        assert await rig.tell(group, 3, "what is this", extra=PICTURE) == ["ok"]
    expected = [("3", "caption", "cheap"), ("3", "chat", "blind")]
    assert await lines(rig, group, "user_id", "purpose", "model") == expected
    assert rig.llm.billed() == 2000


async def test_compression_is_metered(rig, group):
    await rig.configure()
    rig.llm.script = lambda body: Answer("word " * 250, prompt_tokens=11_000)
    async with rig.astrbot_settings(using(rig, "small", compress_with="cheap")):
        for user in (1, 2):
            await rig.tell(group, user, "hi")
    expected = [("1", "chat", "small"), ("", "compression", "cheap"), ("2", "chat", "small")]
    assert await lines(rig, group, "user_id", "purpose", "model") == expected
    assert rig.llm.billed() == 33_300


async def test_sub_agents_are_metered(rig, group):
    agent = {"name": "scout", "system_prompt": "You scout.", "provider_id": "cheap", "tools": []}
    saved = await rig.api("/api/subagent/config", {"main_enable": True, "agents": [agent]})
    assert saved["status"] == "ok", saved
    answers = iter([Answer(tool=("transfer_to_scout", {"input": "go"})), Answer(), Answer()])
    rig.llm.script = lambda body: next(answers)
    assert await rig.tell(group, 4, "hi") == ["ok"]
    expected = [("4", "chat", "main"), ("4", "subagent", "cheap"), ("4", "tool", "main")]
    assert await lines(rig, group, "user_id", "purpose", "model") == expected

    async def has_woken():
        return ("5", "cron") in await lines(rig, group, "user_id", "purpose")

    answers = iter([Answer(tool=("transfer_to_scout", {"input": "go", "background_task": True}))])
    rig.llm.script = lambda body: next(answers, Answer())
    await rig.tell(group, 5, "in the background")
    await rig.until(has_woken)
    assert sorted((await lines(rig, group, "user_id", "purpose"))[3:]) == [
        ("5", purpose) for purpose in ("chat", "cron", "subagent", "tool")
    ]
    await rig.api("/api/subagent/config", {"main_enable": False, "agents": []})


@pytest.mark.parametrize("settings", [{}, SEPARATE_SESSIONS], ids=str)
async def test_a_scheduled_job_is_charged_to_its_creator_and_capped(rig, group, settings):
    await rig.configure(daily_token_limit=3000)
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    job = {"action": "create", "name": str(group), "note": "remind", "cron_expression": "0 0 29 2 *"}
    answers = iter([Answer(tool=("future_task", job | {"run_at": tomorrow})), Answer()])
    rig.llm.script = lambda body: next(answers, Answer(tool=("lookup", {"key": "k"})))
    async with rig.astrbot_settings(settings):
        await rig.tell(group, 6, "remind me")
    await rig.tell(group + 500_000, 1, "/bp", at=False)
    [job] = rig.sql("SELECT job_id FROM cron_jobs WHERE name = ?", str(group))
    await rig.api(f"/api/cron/jobs/{job['job_id']}/run", {})
    await rig.until(lambda: rig.sql("SELECT 1 FROM cron_jobs WHERE name = ? AND last_run_at", str(group)))
    await rig.until(
        lambda: rig.sql("SELECT 1 FROM cron_jobs WHERE name = ? AND status != 'running'", str(group))
    )
    assert await lines(rig, group, "user_id", "purpose") == [("6", "chat"), ("6", "tool"), ("6", "cron")]
    assert rig.llm.billed() == 3000
    assert rig.qq.heard(group) == ["ok"]


async def test_a_provider_added_later_is_metered_with_its_thinking(rig, group):
    await rig.configure()
    provider = {"id": "gemini", "type": "googlegenai_chat_completion", "provider_type": "chat_completion"}
    provider |= {"enable": True, "key": ["mock"], "api_base": rig.llm.origin, "model": "gemini-mock"}
    assert (await rig.api("/api/config/provider/new", provider))["status"] == "ok"
    async with rig.astrbot_settings(using(rig, "gemini")):
        assert await rig.tell(group, 1, "hi") == ["ok"]
    assert await lines(rig, group, "model", "input_tokens", "output_tokens") == [("gemini-mock", 900, 600)]


@pytest.mark.parametrize("settings", [{}, STREAMING], ids=str)
async def test_a_third_party_runner_is_estimated_and_capped(rig, group, settings):
    await rig.configure(daily_token_limit=500, block_message="stop")
    async with rig.astrbot_settings(await using_dify(rig)), rig.astrbot_settings(settings):
        await asyncio.gather(*(rig.qq.say(group, user, "hi") for user in range(1, 7)))
        await rig.drain()
    assert sorted(text[:4] for text in rig.qq.heard(group)) == ["stop", "word", "word"]
    assert await lines(rig, group, "model", "estimated", "output_tokens") == [("dify", True, 250)] * 2


@pytest.mark.parametrize("report_usage", [True, False])
async def test_the_context_cap_trims_only_the_copy_that_is_sent(rig, group, report_usage):
    row = {"group_id": group, "daily_token_limit": "1.6M", "context_limit_05": True}
    await rig.configure(groups=[row], loop_breaker={"enabled": False})
    rig.llm.script = lambda body: Answer("word " * 250, prompt_tokens=None, report_usage=report_usage)
    for turn in range(45):
        await rig.tell(group, 1, f"turn {turn}.")
    sent = [call.messages for call in rig.llm.calls]
    assert len(sent) == 45, "compression was set off"
    assert max(call.usage["prompt_tokens"] for call in rig.llm.calls) <= 8000
    assert "turn 0." not in str(sent[-1]) and all(f"turn {n}." in str(sent[-1]) for n in range(41, 45))
    assert all(messages[0]["role"] == "system" for messages in sent)
    same_start = [after[: len(before) - 1] == before[:-1] for before, after in pairwise(sent)]
    assert sum(same_start) >= 0.8 * len(same_start)
    assert stored_turns(rig, group) == list(range(45))


async def test_a_job_in_a_members_own_session_is_charged_to_the_group(rig, group):
    await rig.configure()
    await rig.api("/api/plug/probe/platform", {"id": "official", "type": "qq_official"})
    await rig.run_job(f"official:GroupMessage:ABC_{group}")
    assert await lines(rig, group, "user_id", "purpose") == [("ABC", "cron")]


async def test_a_refused_job_fails_and_leaves_no_word_that_it_was_done(rig, group):
    await rig.configure(daily_token_limit=0)
    assert await rig.run_job(f"{PLATFORM_ID}:GroupMessage:{group}") == "failed"
    assert not rig.llm.calls and not rig.qq.heard(group)
    assert not rig.sql(
        "SELECT 1 FROM conversations WHERE user_id LIKE ? AND content LIKE '%finished%'", f"%{group}"
    )


async def talk_at_length(rig, group, turns):
    rig.llm.script = lambda body: Answer("word " * 1000)
    for turn in range(turns):
        await rig.tell(group, 1, f"turn {turn}.")


def stored_turns(rig, group):
    [stored] = rig.sql("SELECT content FROM conversations WHERE user_id LIKE ?", f"%{group}")
    return [int(turn) for turn in re.findall(r"turn (\d+)\.", stored["content"])]


async def test_a_refused_summary_costs_the_conversation_no_turn(rig, group):
    await rig.configure(daily_token_limit="20K")
    async with rig.astrbot_settings(using(rig, "small", compress_with="cheap")):
        await talk_at_length(rig, group, 10)
        rig.llm.script = lambda body: Answer(prompt_tokens=11_000, tool=("lookup", {"key": "k"}))
        await rig.tell(group, 1, "turn 10.")
    assert rig.llm.billed() == 21_100
    assert stored_turns(rig, group) == list(range(11))


def is_summary(body):
    return "Generate a summary" in str(body["messages"][-1])


def vendor(*, words=1000, summarises=lambda body: True, uses_tools=False):
    """Models that refuse more than 12,000 tokens, and whose summaries name every turn that they were sent."""

    def answer(body):
        sent = json.dumps(body["messages"])
        if len(sent) > 4 * 12_000 or (is_summary(body) and not summarises(body)):
            return Answer(status=400)
        if is_summary(body):
            return Answer(" ".join(re.findall(r"turn \d+\.", sent)), prompt_tokens=None)
        looks_up = uses_tools and body.get("tools") and body["messages"][-1]["role"] == "user"
        tool = ("lookup", {"key": "k"}) if looks_up else None
        return Answer("word " * words, prompt_tokens=None, completion_tokens=words * 5 // 4, tool=tool)

    return answer


async def talk(rig, group, turns):
    for turn in turns:
        # A long answer is forwarded as a card, which has no text. An error would have some.
        assert await rig.tell(group, 1, f"turn {turn}.") == [""]


@pytest.mark.parametrize(("words", "turns"), [(1000, 14), (3600, 3)])
async def test_while_summaries_fail_replies_fit_the_window_and_no_turn_is_lost(rig, group, words, turns):
    await rig.configure(loop_breaker={"enabled": False})
    rig.llm.script = vendor(words=words, summarises=lambda body: False, uses_tools=words == 1000)
    async with rig.astrbot_settings(using(rig, "small", compress_with="cheap")):
        await talk(rig, group, range(turns))
        assert stored_turns(rig, group) == list(range(turns))
        assert all(call.usage or is_summary(call.body) for call in rig.llm.calls)

        rig.llm.script, first = vendor(words=words), len(rig.llm.calls)
        await talk(rig, group, [turns])
    assert is_summary(rig.llm.calls[first].body) and all(call.usage for call in rig.llm.calls[first:])
    assert stored_turns(rig, group) == list(range(turns + 1))


async def test_with_the_compression_model_stopped_the_chats_own_model_summarises(rig, group):
    no_summaries = {"scope": "group", "unit": "calls", "limit": 0, "models": ["cheap"]}
    await rig.configure(budgets=[no_summaries], loop_breaker={"enabled": False})
    rig.llm.script = vendor()
    async with rig.astrbot_settings(using(rig, "small", compress_with="cheap")):
        await talk(rig, group, range(10))
    assert [call.model for call in rig.llm.calls if is_summary(call.body)] == ["small"]
    assert stored_turns(rig, group) == list(range(10))


async def test_long_use_of_the_cap_costs_no_turn_even_once_botweir_is_disabled(rig, group):
    row = {"group_id": group, "daily_token_limit": "1M", "context_limit_05": True}
    await rig.configure(groups=[row], loop_breaker={"enabled": False})
    rig.llm.script = vendor()
    async with rig.astrbot_settings(using(rig, "small", compress_with="cheap")):
        await talk(rig, group, range(20))
        await rig.api("/api/plugin/off", {"name": PLUGIN})
        try:
            await talk(rig, group, range(20, 28))
        finally:
            await rig.api("/api/plugin/on", {"name": PLUGIN})
    assert all(call.usage for call in rig.llm.calls)
    assert stored_turns(rig, group) == list(range(28))


@pytest.mark.parametrize("watch_clients", [True, False])
async def test_a_plugins_provider_is_charged_for_every_call_that_it_makes(rig, group, watch_clients):
    await rig.configure(watch_clients=watch_clients)
    await rig.tell(group, 1, "/route", at=False)
    assert await rig.tell(group, 1, "/routed 3", at=False) == ["ok"]
    assert sum(call["used_tokens"] for call in await rig.ledger(group)) == rig.llm.billed() == 3000
