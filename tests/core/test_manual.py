import pytest
from ruamel.yaml import YAML

from botweir import Caller
from tests.support.docs import examples
from tests.support.weirs import spend


def example(page, heading=None):
    return YAML(typ="safe").load(examples(page, "yaml", heading)[0])


async def test_the_readmes_example(start):
    weir = await start(**example("README.md"))
    assert [await spend(weir, tokens=200_000, model="deepseek-flash") for _ in range(2)] == [
        "deepseek-flash",
        "spent",
    ]
    assert [await weir.cooldowns.check(Caller(1, 7), ["bp"]) is None for _ in range(4)].count(True) == 3


async def test_the_budgets_example(start):
    weir = await start(**example("docs/budgets.md"))
    assert [await spend(weir, tokens=200_000, model="deepseek-flash") for _ in range(2)] == [
        "deepseek-flash",
        "spent",
    ]
    assert weir.rules.context_cap(Caller(900001, 7)) == 32_000


async def test_the_examples_of_fallbacks_hours_and_tiers(start, clock):
    fallbacks, hours, tiers = (
        example("docs/budgets.md", heading) for heading in ("The fallback model", "Hours and days", "Tiers")
    )
    assert [pool.hard for pool in (await start(**fallbacks)).rules.pools(0)] == [None, 200 * 10**9]
    assert (await start(**tiers)).rules.factor(Caller(900001, 10001)) == 5
    weir = await start(**hours)
    for hour, outcome in (("03", "spent"), ("10", "cheap"), ("13", "main")):
        clock.set(f"2027-03-11T{hour}:00+00:00")
        assert await spend(weir) == outcome


async def test_the_example_with_plugins_and_purposes(start):
    weir = await start(**example("docs/budgets.md", "More budgets"))
    assert [await spend(weir, purpose="image") for _ in range(6)] == ["main"] * 5 + ["spent"]
    assert await spend(weir) == "main"


async def test_the_rate_limits_example(start):
    weir = await start(**example("docs/rate-limits.md"))
    waits = [await weir.cooldowns.check(Caller(1, 7), ["best"]) for _ in range(4)]
    assert [wait and wait.retry_after for wait in waits] == [None, None, None, 20]
    turns = [weir.sending.book("bot", Caller(1)) for _ in range(300)]
    assert turns.index(None) == pytest.approx(285, abs=5)
