"""Admission against a model that makes the same calls one at a time."""

import asyncio
import itertools
import tempfile
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from botweir import Caller, Refused, Usage, Weir
from tests.support.redis import any_redis
from tests.support.weirs import LADDER, RecordingHost, spent

GROUP_LIMIT, FALLBACK_LIMIT, MEMBER_LIMIT, CALL_LIMIT = 5000, 3000, 4000, 14
SETTINGS = {
    "daily_token_limit": GROUP_LIMIT,
    "user_daily_token_limit": MEMBER_LIMIT,
    "over_limit_policy": {**LADDER, "fallback_token_limit": FALLBACK_LIMIT},
    "budgets": [{"scope": "global", "period": "month", "unit": "calls", "limit": CALL_LIMIT}],
}
groups, users = st.sampled_from("12"), st.sampled_from("789")


@dataclass(eq=False)
class Attempt:
    group: str
    user: str
    tokens: int
    succeeds: asyncio.Future = field(default_factory=asyncio.Future)


class Machine(RuleBasedStateMachine):
    def __init__(self, store):
        super().__init__()
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.weir = Weir({**SETTINGS, "store": store}, self.folder.name, host=RecordingHost())
        self.runner.run(self.weir.open())
        self.tasks, self.waiting, self.flying, self.billed = {}, [], [], []
        self.granted = dict.fromkeys("12", 0)

    def one_at_a_time(self, attempt, billed, flying=()):
        def before_the_largest(*same):
            def amounts(calls):
                return [a.tokens for a in calls if all(getattr(a, n) == getattr(attempt, n) for n in same)]

            return sum(amounts(billed)) + sum(sorted(amounts([*flying, attempt]))[:-1])

        group = before_the_largest("group") - self.granted[attempt.group]
        member, earlier = before_the_largest("group", "user"), [*billed, *flying]
        if group >= GROUP_LIMIT + FALLBACK_LIMIT or member >= MEMBER_LIMIT or len(earlier) >= CALL_LIMIT:
            return "spent"
        return "main" if group < GROUP_LIMIT else "cheap"

    async def run(self, attempt):
        try:
            async with self.weir.meter(
                Caller(attempt.group, attempt.user), "main", max_output=attempt.tokens
            ) as call:
                self.waiting.remove(attempt)
                # Whether the calls in flight go on to succeed or fail, a queue would have decided the same.
                assert call.model == self.one_at_a_time(attempt, self.billed, self.flying)
                assert call.model == self.one_at_a_time(attempt, self.billed)
                self.flying.append(attempt)
                if await attempt.succeeds:
                    call.report(Usage(0, 0, attempt.tokens))
                else:
                    await call.release()
        except Refused as refused:
            self.waiting.remove(attempt)
            assert refused.reason == self.one_at_a_time(attempt, self.billed)

    async def come_to_rest(self):
        """Until every undecided call is queued, and nobody waits without a call in flight to wait for."""
        async with asyncio.timeout(20):
            while True:
                await self.weir.admission.readings(Caller(1, 7))
                await asyncio.sleep(0.003)
                for attempt in [attempt for attempt, task in self.tasks.items() if task.done()]:
                    self.tasks.pop(attempt).result()
                queues = self.weir.admission.queues
                if len(queues) == len(self.waiting) and (self.flying or not self.waiting):
                    return

    @rule(calls=st.lists(st.tuples(groups, users, st.integers(1, 2500)), min_size=1, max_size=5))
    def start(self, calls):
        async def start():
            for attempt in itertools.starmap(Attempt, calls):
                self.waiting.append(attempt)
                self.tasks[attempt] = asyncio.create_task(self.run(attempt))
            await self.come_to_rest()

        self.runner.run(start())

    @precondition(lambda self: self.flying)
    @rule(pick=st.integers(0, 20), succeeds=st.sampled_from([True, True, True, False]))
    def finish(self, pick, succeeds):
        async def finish():
            attempt = self.flying.pop(pick % len(self.flying))
            self.billed += [attempt] * succeeds
            attempt.succeeds.set_result(succeeds)
            await self.tasks[attempt]
            await self.come_to_rest()

        self.runner.run(finish())

    @precondition(lambda self: not self.flying)
    @rule(group=groups, amount=st.integers(1, 3000))
    def grant(self, group, amount):
        self.granted[group] += amount
        self.runner.run(self.weir.grants.grant(Caller(group), amount))

    def teardown(self):
        with self.folder, self.runner:
            try:
                while self.flying:
                    self.finish(0, True)
                readings = self.runner.run(self.weir.admission.readings(Caller(1, 7)))
                assert [reading.level.held for reading in readings] == [0, 0, 0]
                assert sum(self.runner.run(spent(self.weir)).values()) == sum(a.tokens for a in self.billed)
            finally:
                self.runner.run(self.weir.close())


@pytest.fixture(params=["sqlite", "redis"])
def new_store(request):
    if request.param == "sqlite":
        yield lambda: ""
    else:
        with any_redis() as server:
            yield server.fresh_url


def test_a_burst_is_decided_as_a_queue_would_be(new_store):
    seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25, stateful_step_count=30)
    run_state_machine_as_test(lambda: Machine(new_store()), settings=seeded)
