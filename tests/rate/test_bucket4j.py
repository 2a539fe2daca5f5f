"""Decisions recorded from Bucket4j 8.14.0, replayed when the recording lies beside the checkout."""

import json
import math
from pathlib import Path

import pytest

from botweir import Limiter
from botweir.rate.bucket import Bucket

RECORDING = Path(__file__).parents[3] / "shared/data/bucket4j-traces.jsonl"
NEVER = 2**63 - 1

if RECORDING.exists():
    TRACES = [json.loads(line) for line in RECORDING.read_text("utf-8").splitlines()]

    @pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace["name"])
    def test_decisions_equal_bucket4j(trace):
        size, period, refill = (
            (trace["capacity"], trace["refill_tokens"]),
            trace["refill_period_ns"],
            trace["refill"],
        )
        bucket, state, now = Bucket(*size, period, refill), None, 0
        taking, allowing = (Limiter(*size, period / 1e9, refill, clock=lambda: now) for _ in range(2))
        for now, cost, allowed, remaining, wait in trace["steps"]:
            state, left, our_wait = bucket.take(state, now, cost)
            assert left == remaining
            if wait == NEVER:
                assert our_wait is None
            else:
                # Bucket4j drops a fraction of a nanosecond. We round up, so that the wait is enough.
                assert our_wait == wait or (bucket.scale > 1 and refill == "greedy" and our_wait == wait + 1)
            retry_after = math.inf if our_wait is None else our_wait / 10**9
            assert taking.take("key", cost) == (allowed, remaining, retry_after)
            assert allowing.allow("key", cost) == allowed
