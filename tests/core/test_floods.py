"""The flood limit, on made-up traffic."""

import random
from collections import Counter
from decimal import Decimal

import pytest

from botweir.rate.floods import Floods

NOW = 1_800_000_000


def passed(events, floods=None):
    """`events` are (arrival, sender) in seconds, perhaps with the time of sending. Counts by sender."""
    floods, counts = floods or Floods(30, Decimal(10)), Counter()
    for at, sender, *sent in sorted(events, key=lambda event: event[0]):
        stamp = int(NOW + (sent[0] if sent else at))
        counts[sender] += floods.take("chat", sender, stamp, int(at * 1e9), 10**7)[0] is not None
    return counts


def stream(sender, rate, seconds, start=0.0):
    return [(start + n / rate, sender) for n in range(int(rate * seconds))]


@pytest.mark.parametrize(("spammers", "rate"), [(1, 25), (1, 1000), (5, 25), (20, 4)])
def test_only_those_who_flood_are_dropped(spammers, rate):
    spam = [event for n in range(spammers) for event in stream(f"spammer {n}", rate, 15, n / 100)]
    counts = passed(spam + stream("member", 1, 10, 4.01) + stream("owner", 2, 10, 4.02))
    assert (counts["member"], counts["owner"]) == (10, 20)


@pytest.mark.parametrize("seed", range(20))
def test_any_crowd_is_held_to_the_chats_rate_and_gets_most_of_it(seed):
    draw = random.Random(seed)
    people, start = draw.choice([1, 3, 30, 3000]), draw.random()
    events = [(start + draw.uniform(0, 10), str(draw.randrange(people))) for _ in range(1000)]
    assert 110 <= passed(events).total() <= 130


def test_a_private_chat_has_its_whole_burst():
    assert passed([(0, "")] * 100).total() == 30


@pytest.mark.parametrize("skew", [0, -3600, 3600])
@pytest.mark.parametrize("apart", [1, 60])
def test_a_backlog_counts_as_it_was_sent_whatever_our_clock_says(skew, apart):
    backlog = [(0, "member", skew - (200 - n) * apart) for n in range(200)]
    assert passed([*backlog, (0, "member", skew)]).total() == 201


def test_an_old_flood_is_still_one_and_takes_nothing_from_live_talk():
    old = [(0.001, str(n), -600) for n in range(100)]
    counts = passed([(0, "live"), *old, (0.002, "live")])
    assert (counts["live"], counts.total()) == (2, 32)


@pytest.mark.parametrize("stamp", [lambda at: 0, lambda at: 1, lambda at: int((NOW + at) * 1000)])
def test_odd_stamps_neither_lift_the_limit_nor_stop_the_refill(stamp):
    floods = Floods(30, Decimal(10))
    waits = [floods.take("chat", "", stamp(n / 100), n * 10**7, 0)[0] for n in range(1000)]
    # A stamp that stands still comes to look like a backlog, which has a burst of its own.
    assert 128 <= waits.count(0) <= 130 + 30
