"""Calls that a plugin gives up on, and vendors that fail or run out of money."""

import asyncio

import pytest

from tests.astrbot.test_metering import STREAMING, using
from tests.support.astrbot import ADMIN
from tests.support.failures import BILLED, FREE, NO_BALANCE
from tests.support.llm import Answer

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_only_what_the_vendor_surely_did_not_bill_is_free(rig, group):
    await rig.configure()
    answers = list((FREE | BILLED).items())
    for user, (_, answer) in enumerate(answers, 1):
        rig.llm.script = lambda body, answer=answer: answer
        await rig.tell(group, user, "/once", at=False)
    booked = {answers[int(line["user_id"]) - 1][0]: line["estimated"] for line in await rig.ledger(group)}
    assert booked == dict.fromkeys(BILLED, True)


async def test_an_answer_that_nobody_waits_for_is_read_to_its_end_and_booked(rig, group):
    gate = asyncio.Event()
    rig.llm.script = lambda body: Answer(completion_tokens=8000, gate=gate)
    assert await rig.ask(group, 1, "/hasty", at=False) == ["gave up"]
    gate.set()
    [line] = await rig.until(lambda: rig.ledger(group))
    assert (line["used_tokens"], line["estimated"]) == (8900, False)


@pytest.mark.parametrize("settings", [{}, STREAMING], ids=str)
async def test_no_balance_makes_one_notice_one_alert_and_a_banner(rig, group, settings):
    await rig.configure(language="en")
    rig.llm.script = lambda body: NO_BALANCE["deepseek"]
    async with rig.astrbot_settings(settings):
        for user in range(1, 11):
            await rig.qq.say(group, user, "hi" if user < 9 else "/gen")
        await rig.drain()
    [notice] = rig.qq.heard(group)
    assert "not available" in notice
    assert "vendor/main" in await rig.problems()
    await rig.until(lambda: "out of money" in "".join(rig.qq.heard(None, ADMIN)))
    assert "".join(rig.qq.heard(None, ADMIN)).count("out of money") == 1

    rig.llm.script = lambda body: Answer()
    assert await rig.tell(group, 1, "hi") == ["ok"]
    assert not await rig.faults()
    assert [line["used_tokens"] for line in await rig.ledger(group)] == [1000]


async def test_astrbots_other_providers_still_step_in_for_one_with_no_balance(rig, group):
    rig.llm.script = lambda body: NO_BALANCE["deepseek"] if body["model"] == "main" else Answer()
    async with rig.astrbot_settings(using(rig, "main", then=["cheap"])):
        assert await rig.tell(group, 1, "hi") == ["ok"]
    assert "vendor/main" in await rig.problems()
