"""Seeded months of chat, with a heavy tail of talkers and busy and quiet days."""

import random
from collections import Counter

import pytest

from bench.pacing import DAY, DAYS, Said, best_cap, replay
from botweir.budget.pacing import Pace, Plan, Step


def made_up(seed, people, calls):
    draw = random.Random(seed)
    busy = [draw.lognormvariate(0, 0.3) for _ in range(DAYS)]
    month = []
    while len(month) < calls:
        day, user = draw.choices(range(DAYS), busy)[0], draw.randrange(people)
        for _ in range(min(int(draw.paretovariate(1.1)), 40)):
            second = day * DAY + draw.randrange(DAY)
            month.append(Said(second, str(user % 4), str(user), int(draw.lognormvariate(8, 0.5))))
    return sorted(month)


def demand(month):
    return sum(said.tokens for said in month)


async def test_with_half_of_the_demand_nearly_everyone_is_answered_every_day(tmp_path):
    month = made_up(1, people=500, calls=4000)
    result = await replay(month, demand(month) // 2, tmp_path)
    assert (result.shut_out < 0.01, 0.95 <= result.spent < 1.002, result.silent_days) == (True, True, 0)
    assert result.cut_short < best_cap(month, demand(month) // 2) + 0.04


async def test_with_money_to_spare_hardly_anyone_notices(tmp_path):
    month = made_up(2, people=500, calls=3000)
    assert (await replay(month, demand(month) * 3 // 2, tmp_path)).cut_short < 0.005


@pytest.mark.parametrize("people", [1, 3])
async def test_a_few_people_can_spend_the_budget(people, tmp_path):
    month = made_up(3, people, calls=1200)
    result = await replay(month, demand(month) // 2, tmp_path)
    assert (result.spent > 0.9, result.silent_days) == (True, 0)


@pytest.mark.parametrize("seed", range(60))
def test_whatever_is_asked_the_money_lasts_and_no_share_grows_within_a_step(seed):
    draw = random.Random(seed)
    steps, dearest = draw.choice([7, 24, 28, 31]), draw.choice([1, 10, 10**9])
    left = limit = steps * dearest * draw.randint(10, 100)
    people, plan = draw.choice([1, 3, 40, 10_000]), Plan.first(Step(0, 1, steps), limit, 0)
    for index in range(steps):
        by_person, pace = Counter(), Pace(plan, left, 0)
        assert pace.ceiling >= 0.5 * limit / steps
        for _ in range(draw.choice([0, 5, 50, 1000])):
            person, cost = int(people * draw.random() ** 3), draw.randint(1, dearest)
            if pace.spent < pace.ceiling and by_person[person] < pace.share:
                by_person[person] += cost
                left -= cost
                before, pace = pace, Pace(plan, left, by_person.total())
                assert 1 <= pace.share <= before.share
                assert pace.ceiling == before.ceiling
        plan = pace.next(Step(index + 1, index + 2, steps - index - 1))
    assert left > -dearest
