"""The budget rule through the proxy, with the vendor's bill as the truth."""

import asyncio
import json
from collections import Counter

import anthropic
import openai
import pytest

from tests.support.llm import Answer
from tests.support.proxy import APIS, who
from tests.support.qq import until
from tests.support.vendor import DROP, Raw, plain

pytestmark = pytest.mark.asyncio(loop_scope="module")

LADDER = {
    "daily_token_limit": 10_000,
    "over_limit_policy": {
        "action": "fallback_provider",
        "fallback_provider_id": "cheap",
        "fallback_token_limit": 10_000,
    },
    "providers": [{"id": "cheap", "model": "small"}],
}


async def burst(rig, count, api="chat", **options):
    statuses = await asyncio.gather(*(rig.status(api, **{"user": n + 1, **options}) for n in range(count)))
    return Counter(statuses)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
async def test_100_calls_at_once_bill_what_they_would_one_at_a_time(rig, api, stream):
    await rig.gateway.configure(LADDER)
    rig.vendor.script = lambda body: Answer(delay=0.01)
    assert await burst(rig, 100, api, stream=stream) == {200: 20, 402: 80}
    assert (rig.vendor.billed("main"), rig.vendor.billed("small")) == (10_000, 10_000)
    assert Counter(line["model"] for line in await rig.lines()) == {"main": 10, "small": 10}
    (row,) = (await rig.gateway.admin("usage", group_id=rig.group))["groups"]
    assert (row["used_tokens"], row["state"]) == (20_000, "stopped")


async def test_an_embeddings_call_never_moves_to_a_chat_model(rig):
    await rig.gateway.configure(LADDER)
    rig.vendor.script = lambda body: Answer(prompt_tokens=1000)
    assert await burst(rig, 30, "embeddings") == {200: 10, 402: 20}
    assert (await rig.ask()).model == "small"


async def test_a_fallback_row_with_no_model_stops_the_group(rig):
    await rig.gateway.configure({**LADDER, "providers": [{"id": "cheap"}]})
    assert "fallback" in await rig.problems()
    assert await burst(rig, 15) == {200: 10, 402: 5}


async def test_large_output_caps_refuse_nobody(rig):
    await rig.gateway.configure({"daily_token_limit": 100_000})
    rig.vendor.script = lambda body: Answer(prompt_tokens=100, delay=0.02)
    assert await burst(rig, 5, max_tokens=65_536) == {200: 5}


async def test_every_choice_is_held_for(rig):
    await rig.gateway.configure({"daily_token_limit": 100_000})
    rig.vendor.script = lambda body: Answer(prompt_tokens=0, completion_tokens=50_000, delay=0.2)
    assert await burst(rig, 10, model="many", n=10, max_tokens=5000) == {200: 2, 402: 8}


async def test_input_that_the_request_does_not_show_is_held_for(rig):
    await rig.gateway.configure({"daily_token_limit": 100_000})
    rig.vendor.script = lambda body: Answer(prompt_tokens=49_900, delay=0.2)
    known = (await rig.ask("responses", model="other", extra_headers=who("elsewhere"))).id
    for number, hidden in enumerate(
        [
            {"previous_response_id": known},
            {"previous_response_id": "resp_never_seen"},
            {"conversation": "conv_1"},
            {"extra_body": {"enable_search": True}},
            {"messages": [{"type": "item_reference", "id": "msg_1"}, {"role": "user", "content": "and?"}]},
            {"messages": [{"role": "user", "content": [{"type": "video_url", "video_url": {"url": "v"}}]}]},
            {"tools": [{"type": "web_search"}]},
            {"messages": [{"role": "user", "content": [{"type": "input_file", "file_id": "file_1"}]}]},
        ]
    ):
        named = {"extra_headers": who(f"{rig.group}-{number}"), "model": f"unseen-{number}"}
        assert await burst(rig, 10, "responses", **named, **hidden) == {200: 2, 402: 8}


async def test_a_hold_for_unseen_input_is_not_charged_after_a_hang_up(rig):
    await rig.gateway.configure({})
    rig.vendor.raw = [Raw([asyncio.Event()])]
    asking = asyncio.create_task(
        rig.ask("responses", model="never-seen", previous_response_id="resp_never_seen", stream=True)
    )
    await until(lambda: rig.vendor.requests)
    asking.cancel()
    assert 0 < await until(rig.used) < 100


async def test_failures_leave_nothing_held(rig):
    await rig.gateway.configure({"daily_token_limit": 2000, "admission": {"wait_seconds": 20}})
    rig.vendor.raw = [plain({"error": {}}, 502), Raw([DROP])] * 10
    assert await burst(rig, 20, model="never-seen") == {502: 20}
    assert await rig.status() == 200
    assert [line["used_tokens"] for line in await rig.lines() if not line["estimated"]] == [1000]


async def test_a_refusal_has_each_apis_shape_and_is_not_retried(rig):
    await rig.gateway.configure({"daily_token_limit": 429})
    await rig.ask()
    refusals = await rig.metric('activity_total{kind="spent"}')
    options = {"model": "main", "messages": [], "max_tokens": 5, "extra_headers": who(rig.group)}
    with pytest.raises(openai.APIStatusError) as by_openai:
        await rig.openai.with_options(max_retries=2).chat.completions.create(**options)
    with pytest.raises(anthropic.APIStatusError) as by_anthropic:
        await rig.anthropic.with_options(max_retries=2).messages.create(**options)
    error = by_openai.value
    assert (error.status_code, error.type, error.code) == (402, "insufficient_quota", "insufficient_quota")
    body = by_anthropic.value.body
    assert (by_anthropic.value.status_code, body["type"], body["error"]["type"]) == (
        402,
        "error",
        "billing_error",
    )
    assert await rig.metric('activity_total{kind="spent"}') == refusals + 2
    assert "used up" in str(error)
    assert not any(sign in str(error).lower() for sign in ("429", "context length", "support"))


async def test_a_full_queue_is_busy_and_a_waiter_that_leaves_costs_nothing(rig):
    await rig.gateway.configure({"daily_token_limit": 2000, "admission": {"max_waiters": 1}})
    gate = asyncio.Event()
    rig.vendor.script = lambda body: Answer(gate=gate)
    first = asyncio.create_task(rig.status())
    await until(lambda: rig.vendor.calls)
    waiter = asyncio.create_task(rig.status())
    await until(lambda: rig.metric("llm_calls_waiting"))
    with pytest.raises(anthropic.APIStatusError) as caught:
        await rig.ask("messages")
    response = caught.value.response
    assert (response.status_code, response.json()["error"]["type"]) == (503, "overloaded_error")
    assert int(response.headers["retry-after"]) > 0

    async def nobody_waits():
        return not await rig.metric("llm_calls_waiting")

    waiter.cancel()
    await until(nobody_waits)
    gate.set()
    assert await first == 200
    assert await rig.used() == rig.vendor.billed() == 1000


async def test_members_private_chats_and_unnamed_callers_have_their_own_caps(rig):
    limits = ("user_daily_token_limit", "private_daily_token_limit", "unattributed_daily_token_limit")
    await rig.gateway.configure(dict(zip(limits, (2000, 3000, 4000), strict=True)))
    assert await burst(rig, 10, user="7") == {200: 2, 402: 8}
    assert await rig.status(user="8") == 200
    assert await burst(rig, 10, extra_headers=who(None, "7")) == {200: 3, 402: 7}
    assert await burst(rig, 10, extra_headers={}) == {200: 4, 402: 6}
    members = (await rig.gateway.admin("members", group_id=rig.group))["members"]
    assert {member["user_id"]: member["used_tokens"] for member in members} == {"7": 2000, "8": 1000}
    assert "X-Botweir-Group" in (await rig.problems())["unattributed"]
    assert "X-Botweir-Group" in rig.gateway.log()


async def test_a_money_budget(rig):
    prices = [{"model": "main", "input": 100, "cached": 10, "output": 300}]
    budget = {"scope": "group", "period": "month", "unit": "cost", "limit": "0.375"}
    await rig.gateway.configure({"prices": prices, "budgets": [budget]})
    rig.vendor.script = lambda body: Answer(cached_tokens=500)  # 0.04 + 0.005 + 0.03
    assert await burst(rig, 20) == {200: 5, 402: 15}
    assert (await rig.gateway.admin("usage", group_id=rig.group))["groups"][0]["cost"] == "0.375"


async def test_several_budgets_at_once_on_calls_models_and_a_user_across_groups(rig):
    budgets = [
        {"scope": "group", "period": "week", "unit": "calls", "limit": 3, "models": ["dear"]},
        {"scope": "user", "period": "day", "unit": "tokens", "limit": 5000, "users": ["roamer"]},
    ]
    await rig.gateway.configure({"budgets": budgets})
    assert await burst(rig, 10, model="dear") == {200: 3, 402: 7}
    assert await burst(rig, 10) == {200: 10}
    roaming = (rig.status(extra_headers=who(f"{rig.group}-{n}", "roamer")) for n in range(10))
    assert Counter(await asyncio.gather(*roaming)) == {200: 5, 402: 5}


async def test_exempt_users_pass_and_are_counted(rig):
    await rig.gateway.configure({"daily_token_limit": 1000, "exempt_users": ["vip"]})
    assert await burst(rig, 3, user="vip") == {200: 3}
    assert await rig.status() == 402
    assert await rig.used() == 3000


async def test_observe_only_records_who_would_have_been_stopped(rig):
    await rig.gateway.configure({"daily_token_limit": 1000, "observe": {"daily_token_limit": True}})
    assert [await rig.status(user=user) for user in "12"] == [200, 200]
    (note,) = (await rig.gateway.admin("activity", group_id=rig.group))["notes"]
    assert (note["kind"], note["observed"], note["user_id"]) == ("spent", True, "2")


async def test_a_grant_and_a_reset_let_exactly_that_much_more_through(rig):
    await rig.gateway.configure({"daily_token_limit": 2000})
    assert await burst(rig, 5) == {200: 2, 402: 3}
    await rig.gateway.post_admin("grant", {"group_id": rig.group, "amount": "3k"})
    assert await burst(rig, 5) == {200: 3, 402: 2}
    await rig.gateway.post_admin("reset", {"group_id": rig.group})
    assert await burst(rig, 5) == {200: 2, 402: 3}
    assert await rig.used() == rig.vendor.billed() == 7000


def turn(api, number):
    """A question, a tool call, its result and the answer."""
    call = f"call_{number}"
    function = {"name": "look", "arguments": "{}"}
    middle = {
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": call, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call, "content": "seen"},
        ],
        "responses": [
            {"type": "reasoning", "id": f"rs_{number}", "summary": []},
            {"type": "function_call", "call_id": call, **function},
            {"type": "function_call_output", "call_id": call, "output": "seen"},
        ],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": call, "name": "look", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": "seen"}]},
        ],
    }[api]
    question = {"role": "user", "content": f"question {number} " + "word " * 100}
    return [question, *middle, {"role": "assistant", "content": "answer"}]


@pytest.mark.parametrize("api", APIS)
async def test_the_context_cap_cuts_whole_turns(rig, api):
    row = {"group_id": rig.group, "daily_token_limit": 400_000, "context_limit_05": True}
    await rig.gateway.configure({"groups": [row]})
    system = [] if api == "messages" else [{"role": "system", "content": "Be brief."}]
    history = [message for number in range(60) for message in turn(api, number)][:-1]
    await rig.ask(api, messages=system + history)
    await rig.ask(api, messages=system + history, extra_headers=who("uncapped"))

    cut, whole = (call.body.get("input") or call.messages for call in rig.vendor.calls)
    assert whole == system + history
    kept = cut[len(system) :]
    assert cut[: len(system)] == system
    assert kept == history[-len(kept) :]
    assert kept[0]["content"].startswith("question")
    assert 500 < len(json.dumps(cut)) / 4 < 2400
    (line,) = await rig.lines()
    assert (line["purpose"], line["excerpt"]) == ("tool", "question 59 word wor")
    assert (await rig.gateway.admin("usage", group_id=rig.group))["total"]["trimmed_tokens"] > 5000
