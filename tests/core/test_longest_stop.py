"""Of several stops, the one that lasts longest is named."""

import pytest

from botweir import Caller
from botweir.admin.quota.command import quota
from tests.support.weirs import spend

MONTHLY = {"name": "monthly", "scope": "member", "period": "month", "limit": 1000}


async def refusal(weir):
    return await weir.admission.precheck(Caller(1, 7))


async def test_a_monthly_stop_is_named_before_a_daily_one(start):
    weir = await start(language="en", user_daily_token_limit=1000, budgets=[MONTHLY])
    await spend(weir)
    assert "resets at 2027-04-01 00:00" in (await refusal(weir)).message
    assert "Resets at 2027-04-01 00:00" in await quota(weir, Caller(1, 7), "")


@pytest.mark.parametrize("own_words", ["", "Back at {refresh_time}", "Back at {window_end}"])
async def test_a_limit_of_0_has_no_end(start, own_words):
    await spend(await start())
    weir = await start(language="en", daily_token_limit=0, budgets=[MONTHLY], block_message=own_words)
    refused = await refusal(weir)
    assert (refused.until, refused.message) == (0, "This group's LLM allowance is set to zero.")
    assert [line.until for line in await weir.activity.recent()] == [0]
    assert (await quota(weir, Caller(1, 7), "")).endswith("A limit of 0 stays until an admin raises it.")


async def test_the_operators_own_words_are_kept_for_a_limit_of_0(start):
    weir = await start(daily_token_limit=0, block_message="Closed")
    assert (await refusal(weir)).message == "Closed"
