"""Keyed decisions beside other limiters: time a call, bytes a key, and memory under ever-new keys.

Each contender runs in a process of its own, because some keep a background thread. They take
turns, and the best round of each counts. Time is the calling thread's CPU time.

A user who comes back after the bucket has refilled is a new key to botweir, which has freed the old one
and must later free this one. token-bucket frees nothing and takes no lock, so it finds the key in place.
Under ever-new keys both have to add one.
"""

import gc
import platform
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from itertools import cycle, islice
from typing import NamedTuple

from botweir import Limiter

from .report import table

ROUNDS = 10
CALLS = 20_000
MILLION = 1_000_000
HOUR = 3600


class Workload(NamedTuple):
    keys: int
    capacity: int = 24
    refill: int = 24  # tokens an hour
    in_turn: bool = False  # else in random order
    is_new: bool = False  # every key comes once


WORKLOADS = {
    "100k keys, random": Workload(100_000),
    "100k keys, in turn": Workload(100_000, in_turn=True),
    # A token a millisecond, so each bucket is full, and may be forgotten, before its key comes back.
    "100k keys, refilled": Workload(100_000, refill=1000 * HOUR, in_turn=True),
    "ever-new keys": Workload(100_000, refill=1000 * HOUR, is_new=True),
    "hot key, allowed": Workload(1, capacity=10**8),
    "hot key, refused": Workload(1),
}


def botweir(method, kind, capacity, refill):
    return getattr(Limiter(capacity, 24, 24 * HOUR / refill, kind), method)


def window_seconds(refill):
    """For fixed windows, which last a second at the least."""
    return max(1, 24 * HOUR // refill)


def token_bucket(capacity, refill):
    from token_bucket import Limiter, MemoryStorage

    return Limiter(refill / HOUR, capacity, MemoryStorage()).consume


def limits(capacity, refill):
    from limits import RateLimitItemPerSecond, storage, strategies

    window = strategies.FixedWindowRateLimiter(storage.MemoryStorage())
    return partial(window.hit, RateLimitItemPerSecond(capacity, window_seconds(refill)))


def throttled(capacity, refill):
    from throttled import MemoryStore, Throttled, per_hour

    store = MemoryStore(options={"MAX_SIZE": 2 * MILLION})
    return Throttled(using="token_bucket", quota=per_hour(refill, burst=capacity), store=store).limit


def pyrate(capacity, refill):
    import pyrate_limiter as lib

    class PerKey(lib.BucketFactory):
        def __init__(self):
            self.buckets = {}
            self.clock = lib.MonotonicClock()

        def wrap_item(self, name, weight=1):
            return lib.RateItem(name, self.clock.now(), weight)

        def get(self, item):
            if item.name not in self.buckets:
                self.buckets[item.name] = lib.StateBucket([lib.Rate(refill, HOUR * 1000, burst=capacity)])
            return self.buckets[item.name]

    return partial(lib.Limiter(PerKey()).try_acquire, blocking=False)


def rust(capacity, refill):
    from rust_py_rate_limit import RateLimiter

    return RateLimiter(limit=capacity, window_seconds=window_seconds(refill)).allow


OURS = {
    "botweir allow": partial(botweir, "allow", "greedy"),
    "botweir take": partial(botweir, "take", "greedy"),
    "botweir allow, interval": partial(botweir, "allow", "interval"),
    "botweir take, interval": partial(botweir, "take", "interval"),
}
FULL_FEATURED = {"limits": limits, "throttled-py": throttled, "pyrate-limiter": pyrate}
CEILING = "rust-py-rate-limit (compiled)"
CONTENDERS = {**OURS, "token-bucket": token_bucket, **FULL_FEATURED, CEILING: rust}


@cache
def warmed_up(name, workload):
    key_count, capacity, refill, *_ = WORKLOADS[workload]
    decide = CONTENDERS[name](capacity, refill)
    keys = [f"user:{number}" for number in range(key_count)]
    for key in keys:
        decide(key)
    return decide, keys, cycle(keys)


def nanoseconds_a_call(name, workload, seed):
    decide, keys, turns = warmed_up(name, workload)
    in_turn = WORKLOADS[workload].in_turn
    order = list(islice(turns, CALLS)) if in_turn else random.Random(seed).choices(keys, k=CALLS)
    if WORKLOADS[workload].is_new:
        order = [f"user:{seed}:{number}" for number in range(CALLS)]
    started = time.thread_time_ns()
    for key in order:
        decide(key)
    return (time.thread_time_ns() - started) / CALLS


def size_of(limiter):
    """The bytes of all the data that can be reached from a limiter."""
    seen, pending = {}, [limiter]
    while pending:
        item = pending.pop()
        if id(item) not in seen and not callable(item):
            seen[id(item)] = sys.getsizeof(item)
            # The collector does not report a dict's keys when they are all strings.
            pending += [*item, *item.values()] if isinstance(item, dict) else gc.get_referents(item)
    return sum(seen.values())


def bytes_a_key(name):
    """The key's own string is included."""
    decide = CONTENDERS[name](24, 24)
    for number in range(MILLION):
        decide(f"user:{number}")
    return size_of(decide.__self__) / MILLION


def ever_new_keys(refill):
    """The most keys held in each quarter, while a thousand new keys a simulated second each come once."""
    number = 0
    limiter = Limiter(24, 8, 4, refill, clock=lambda: number * MILLION)
    peaks = [0] * 4
    for number in range(MILLION):
        limiter.allow(f"user:{number}")
        quarter = number * 4 // MILLION
        peaks[quarter] = max(peaks[quarter], limiter.key_count)
    return peaks


def speed():
    best = {name: dict.fromkeys(WORKLOADS, float("inf")) for name in CONTENDERS}
    for workload in WORKLOADS:
        with ExitStack() as stack:
            processes = {name: stack.enter_context(ProcessPoolExecutor(1)) for name in CONTENDERS}
            for seed in range(ROUNDS):
                for name, process in processes.items():
                    taken = process.submit(nanoseconds_a_call, name, workload, seed).result()
                    best[name][workload] = min(best[name][workload], taken)
    rows = [[name, *(f"{ns:,.0f}" for ns in times.values())] for name, times in best.items()]
    table(f"Limiter: ns a decision, Python {platform.python_version()}", ["Limiter", *WORKLOADS], rows)

    def ratios(ours, peers):
        return [f"{min(best[peer][load] for peer in peers) / best[ours][load]:.2f}x" for load in WORKLOADS]

    beside = {"token-bucket": ["token-bucket"], "best of " + ", ".join(FULL_FEATURED): FULL_FEATURED}
    beside[CEILING] = [CEILING]
    rows = [[ours, label, *ratios(ours, peers)] for label, peers in beside.items() for ours in OURS]
    table("Limiter: times as fast", ["Ours", "Beside", *WORKLOADS], rows)


def memory():
    names = ["botweir allow", "botweir allow, interval", "token-bucket"]
    rows = [[name, f"{bytes_a_key(name):.0f}"] for name in names]
    table("Limiter: bytes a key at 1M keys", ["Limiter", "Bytes"], rows)
    rows = [[refill, *ever_new_keys(refill)] for refill in ("greedy", "interval")]
    table("Limiter: most keys held under ever-new keys", ["Refill", "250k", "500k", "750k", "1M"], rows)


if __name__ == "__main__":
    speed()
    memory()
