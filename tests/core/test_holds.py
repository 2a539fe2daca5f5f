"""Both halves of the promise, in virtual time: no cap is passed by more than a call, and few wait long."""

import asyncio
import base64
import json
import random
import time

import pytest

from bench.holds import ARRIVALS, BUDGETS, Call, VirtualLoop, make, simulate
from botweir import Usage
from botweir.store.base import Value

LIMIT = 1_000_000
CHAT = [{"type": "text", "text": "hello"}]
SHORT, LONG = Usage(50, 0, 150), Usage(50, 0, 32_000)


def picture(length):
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * length}}


def text(words):
    return [{"type": "text", "text": words}]


def calls(count, content=CHAT, usage=SHORT, seconds=20, **more):
    return [Call(content, usage, seconds, member=member, **more) for member in range(count)]


@pytest.fixture
def play(tmp_path):
    """Makes the calls of `first` one by one in another group, then the burst. Each use is a restart."""

    def play(burst, first=(), stored=None, **settings):
        async def run():
            async with asyncio.get_running_loop().weir(settings, tmp_path) as weir:
                for key, value in (stored or {}).items():
                    await weir.store.update([key], lambda _, now, v=value: ([Value(v, now + 10**8)], None))
                for call in first:
                    await make(weir, call, group=2)
                await asyncio.gather(*(make(weir, call) for call in burst))
                assert len(weir.admission.queues) == 0

        runner.run(run())
        return [call for call in burst if call.outcome == "served"]

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        yield play


def assert_within_one_call(served, limit=LIMIT, unit="tokens"):
    amounts = [call.amount(unit) for call in served]
    assert limit / 3 < sum(amounts) <= limit + max(amounts)


TYPED_BASE64 = "data:text/plain;base64," + base64.b64encode(random.Random(1).randbytes(150_000)).decode()
DEAR = {
    "long answers": {"usage": LONG},
    "the longest answers": {"usage": Usage(50, 0, 64_000)},
    "answers as long as a huge cap": {"usage": Usage(50, 0, 128_000), "max_output": 128_000},
    "four dear pictures": {"content": [picture(2000)] * 4, "usage": Usage(102_000, 0, 100)},
    "a picture billed as text": {"content": [picture(600_000)], "usage": Usage(300_000, 0, 100)},
    "typed base64": {"content": text(TYPED_BASE64), "usage": Usage(145_000, 0, 100)},
    "digits": {"content": text("7" * 200_000), "usage": Usage(200_000, 0, 100)},
    "a deep search": {"searches": True, "usage": Usage(150_000, 0, 2000)},
}


@pytest.mark.parametrize("lulled", [0, 60])
@pytest.mark.parametrize("seconds", [1, 15, 300])
@pytest.mark.parametrize("kind", DEAR)
def test_a_burst_of_dear_calls_passes_the_limit_by_one_at_most(play, kind, seconds, lulled):
    assert_within_one_call(play(calls(60, seconds=seconds, **DEAR[kind]), calls(lulled, seconds=0)))


def test_one_picture_prices_the_next_four_also_after_a_restart(play):
    play([], calls(1, [picture(2000)], Usage(25_500, 0, 100)))
    assert_within_one_call(play(calls(60, **DEAR["four dear pictures"])))


def test_a_cap_is_not_trusted_on_a_new_model_or_one_that_has_passed_it(play):
    for limit in (LIMIT, 2 * LIMIT):
        served = play(calls(150, usage=LONG, seconds=1, max_output=500), daily_token_limit=limit)
        assert len(served) <= 32


def test_a_cap_that_short_talk_kept_to_still_leaves_room_for_thinking(play):
    lull = calls(40, seconds=0, max_output=500)
    assert all(call.waited == 0 for call in play(calls(50, max_output=500), lull))
    assert_within_one_call(play(calls(150, usage=Usage(50, 0, 16_000), max_output=500)))


@pytest.mark.parametrize("limit", [50_000, 200_000, LIMIT])
@pytest.mark.parametrize("every", [2, 5, 20])
def test_short_answers_that_come_back_first_do_not_vouch_for_the_long(play, limit, every):
    burst = calls(400, seconds=3)
    burst[every - 1 :: every] = calls(400 // every, usage=LONG, seconds=100)
    assert_within_one_call(play(burst, calls(40, seconds=0), daily_token_limit=limit), limit)


def test_money_is_held_as_tokens_are(play):
    served = play(calls(150, usage=LONG), **BUDGETS["Group, 5 in money"].settings)
    assert_within_one_call(served, 5, "cost")


@pytest.mark.parametrize("asks", [{}, {"searches": True}, {"max_output": 128_000}])
def test_small_calls_that_might_have_been_dear_are_all_served(play, asks):
    assert len(play(calls(60, **asks))) == 60


def test_a_small_budget_lets_more_through_as_calls_come_back_cheap(play):
    assert len(play(calls(25), calls(20, seconds=0), daily_token_limit=100_000)) == 25


@pytest.mark.parametrize(("seconds", "served"), [(59, 16), (60, 13)])  # three rounds fit the wait, or two
def test_long_prompts_are_held_near_their_size(play, seconds, served):
    history = text("So, what shall we cook on Friday night? " * 5000)
    assert len(play(calls(19, history, Usage(50_000, 0, 300), seconds=seconds))) >= served


@pytest.mark.parametrize("documents", [1, 3])
def test_slow_documents_keep_no_small_call_waiting(play, documents):
    pdf = {"type": "file", "file": {"file_data": "data:application/pdf;base64," + "A" * 6_700_000}}
    small = calls(5)
    play(calls(documents, [pdf], Usage(20_000, 0, 500), seconds=300) + small)
    assert [(call.outcome, call.waited) for call in small] == [("served", 0)] * 5


@pytest.mark.parametrize("freak", [Usage(1_200_000, 0, 100), Usage(100, 0, 1_200_000)])
def test_a_freak_report_never_sends_calls_singly_and_fades(play, freak):
    play([], calls(1, usage=freak))
    assert sum(call.waited == 0 for call in play(calls(20))) >= 4
    assert all(call.waited == 0 for call in play(calls(14)))


def test_what_the_first_release_learned_and_saved_is_left_behind(play):
    play([], stored={"headrooms": json.dumps({"model": [2 * 10**12, 1_200_000, 0, 0]})})
    served = play(calls(150, usage=LONG), admission={"output_allowance": 8192})
    assert sum(call.waited == 0 for call in served) >= 15
    assert_within_one_call(served)


@pytest.mark.parametrize("arrival", ARRIVALS)
@pytest.mark.parametrize("budget", BUDGETS)
def test_mixed_calls_pass_a_limit_by_one_at_most(budget, arrival):
    results = [simulate(seed, BUDGETS[budget], arrival) for seed in (13, 18)]
    assert max(result.overshoot for result in results) <= 1
    assert sum(result.needless_busy for result in results) <= 0.1 * sum(result.calls for result in results)


def test_a_thread_takes_no_virtual_time():
    async def run():
        timer = asyncio.create_task(asyncio.sleep(60))
        await asyncio.to_thread(time.sleep, 0.05)
        timer.cancel()
        return asyncio.get_running_loop().time()

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        assert runner.run(run()) == 0


def test_a_simulation_that_would_never_end_fails():
    async def tick():
        while True:
            await asyncio.sleep(3600)

    with asyncio.Runner(loop_factory=VirtualLoop) as runner, pytest.raises(TimeoutError):
        runner.run(tick())
