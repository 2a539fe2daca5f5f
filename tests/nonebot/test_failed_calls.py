"""Vendors that fail or run out of money, inside `meter`."""

import pytest

from tests.support.failures import BILLED, FREE, NO_BALANCE
from tests.support.nonebot import SUPERUSER
from tests.support.qq import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_only_what_the_vendor_surely_did_not_bill_is_free(running):
    answers = [FREE["400"], FREE["base_resp"], FREE["null choices"], BILLED["cut"], BILLED["524"]]
    for user, answer in enumerate(answers, 1):
        running.llm.script = lambda body, answer=answer: answer
        await running.tell(1, user, "hello")
    lines = (await running.admin("calls", group_id="1"))["calls"]
    assert {line["user_id"]: line["estimated"] for line in lines} == {"4": True, "5": True}


async def test_no_balance_makes_one_notice_one_alert_and_a_banner(bot):
    await bot.configure({"language": "en"})
    bot.llm.script = lambda body: NO_BALANCE["deepseek"]
    for user in range(1, 11):
        await bot.qq.say(2, user, "hello")
    await bot.drain()
    [notice] = bot.qq.heard(2)
    [alert] = await until(lambda: bot.qq.heard(None, SUPERUSER))
    assert "not available" in notice and "out of money" in alert
    assert "vendor/main" in [problem["key"] for problem in (await bot.admin("status"))["problems"]]
