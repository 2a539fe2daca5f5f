import math
import random
import subprocess
import sys
import threading
import time
from datetime import timedelta
from fractions import Fraction

import pytest

from botweir import Limiter
from botweir.rate.bucket import Bucket

SECOND = 10**9
both_refills = pytest.mark.parametrize("refill", ["greedy", "interval"])


class Clock:
    now = 0

    def __call__(self):
        return self.now


class Model:
    """A bucket as a textbook has it: a count of tokens, topped up before each use."""

    def __init__(self, capacity, tokens, period, refill, now):
        self.capacity, self.tokens, self.period, self.refill = capacity, tokens, period, refill
        self.level, self.refilled = Fraction(capacity), now

    def take(self, now, cost, max_wait=0):
        periods = Fraction(now - self.refilled, self.period)
        if self.refill == "interval":
            periods = math.floor(periods)
        self.level = min(self.capacity, self.level + periods * self.tokens)
        self.refilled += periods * self.period
        periods_short = Fraction(max(0, cost - self.level)) / self.tokens
        if self.refill == "interval":
            periods_short = math.ceil(periods_short)
        wait = max(0, math.ceil(self.refilled + periods_short * self.period - now))
        if cost > self.capacity:
            wait = math.inf
        if wait <= max_wait:
            self.level -= cost
        return wait == 0, max(0, math.floor(self.level)), wait / SECOND


@both_refills
@pytest.mark.parametrize("seed", range(30))
def test_every_call_agrees_with_the_model(seed, refill):
    rng, clock, models = random.Random(seed), Clock(), {}
    capacity, tokens = rng.choice([1, 3, 24]), rng.choice([1, 2, 7, 30])
    period = rng.choice([1, 13, 1000, SECOND, 1_234_567_891])
    limiter = Limiter(capacity, tokens, period / SECOND, refill, clock)
    clock.now = rng.choice([-period * 5, 0, 1_800_000_000 * SECOND])
    for _ in range(400):
        clock.now += rng.choice([0, 0, 0, 0, 1, period // tokens, rng.randrange(2 * period)])
        key = rng.choice(["a", 1, ("a", 1), None])
        model = models.setdefault(key, Model(capacity, tokens, period, refill, clock.now))
        cost, method = rng.choice([1, 1, rng.randint(1, capacity + 1)]), rng.randrange(3)
        if method == 0:
            assert limiter.allow(key, cost) is model.take(clock.now, cost)[0]
        elif method == 1:
            assert limiter.take(key, cost) == model.take(clock.now, cost)
        else:
            max_wait = rng.randrange(3 * period)
            wait = model.take(clock.now, 1, max_wait)[2]
            assert limiter.reserve(key, max_wait / SECOND) == (wait if wait <= max_wait / SECOND else None)


def test_a_burst_waits_in_order_up_to_the_bound():
    limiter = Limiter(2, 10, 1, clock=Clock())
    assert [limiter.reserve("chat", 0.3) for _ in range(200)] == [0, 0, 0.1, 0.2, 0.3, *[None] * 195]


def test_a_refusal_is_false():
    limiter = Limiter(1, 1, timedelta(hours=1))
    assert limiter.take("key")
    assert not limiter.take("key")


@both_refills
def test_idle_keys_go_and_limited_keys_stay(refill):
    clock, threads = Clock(), threading.active_count()
    limiter = Limiter(3, 1, 10, refill, clock)
    limiter.allow("limited", 3)
    for user in range(200_000):
        limiter.allow(user)
    assert limiter.key_count == 200_001
    clock.now = 29 * SECOND
    assert limiter.take("limited", 3) == (False, 2, 1)
    assert limiter.key_count == 1
    assert threading.active_count() <= threads


@both_refills
def test_ever_new_keys_do_not_pile_up_nor_free_a_debtor(refill):
    clock = Clock()
    limiter = Limiter(1, 1, 0.1, refill, clock)
    for _ in range(1000):
        limiter.reserve("debtor", math.inf)
    for user in range(50_000):
        clock.now += SECOND // 1000
        limiter.allow(user)
        assert limiter.key_count <= 2001
    assert limiter.take("debtor") == (False, 0, 50)


@both_refills
def test_a_clock_that_steps_back_neither_gives_nor_takes_tokens(refill):
    clock = Clock()
    limiter = Limiter(3, 1, 10, refill, clock)
    allowed = []
    for clock.now in [3600 * SECOND, 0] * 3:
        allowed.append(limiter.allow("key"))
    assert allowed == [True] * 3 + [False] * 3


@both_refills
def test_a_stored_bucket_is_at_worst_empty_after_a_step_back(refill):
    bucket = Bucket(3, 1, 10, refill)
    state, _, _ = bucket.take(None, 1_000_000)
    assert bucket.full_at(state) == 1_000_010
    state, remaining, wait = bucket.take(state, 0)
    assert (remaining, wait) == (0, 10)
    assert bucket.take(state, 10)[1:] == (0, 0)


@pytest.mark.parametrize("method", ["allow", "take"])
def test_threads_never_take_more_than_there_is(method):
    class YieldingKey:
        def __hash__(self):
            time.sleep(0)  # Lets another thread run between the read and the write.
            return 1

    decide, key, allowed = getattr(Limiter(300, 1, 86400), method), YieldingKey(), []
    threads = [
        threading.Thread(target=lambda: allowed.append(sum(bool(decide(key)) for _ in range(100))))
        for _ in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(allowed) == 300


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("capacity", value) for value in (0, 1.5, "3", True)],
        ("refill_tokens", -1),
        *[("refill_period", value) for value in (0, "60", math.nan, math.inf, timedelta(0))],
        ("refill", "smooth"),
        ("clock", 5),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must"):
        Limiter(**{"capacity": 1, "refill_tokens": 1, "refill_period": 1, name: value})


def test_a_bad_call_is_named_and_takes_nothing():
    limiter = Limiter(1, 1, 3600)
    for cost in (0, -1, 0.5, "1"):
        with pytest.raises((TypeError, ValueError), match="cost"):
            limiter.allow("key", cost)
    with pytest.raises(ValueError, match="max_wait"):
        limiter.reserve("key", -1)
    with pytest.raises(TypeError, match="unhashable"):
        limiter.allow([])
    with pytest.raises(TypeError, match="nanoseconds"):
        Limiter(1, 1, 1, clock=time.monotonic).allow("key")
    assert limiter.allow("key")


def test_the_limiter_and_the_middleware_need_only_the_standard_library():
    program = """
import sys
before = set(sys.modules)
from botweir import Limiter
from botweir.asgi import RateLimitMiddleware
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["botweir"]
