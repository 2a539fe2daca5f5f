"""Who pays for a call, and what becomes of a plugin's complaint about a refusal."""

import asyncio
import json

import pytest

from botweir import Caller, Weir
from botweir.guard.chat.message import Message
from botweir.guard.chat.payers import Origin
from botweir.llm.request import Request
from tests.support.weirs import spend

SETTINGS = {
    "language": "en",
    "groups": [{"group_id": "3", "only_at_bot_llm": True}, {"group_id": "4", "daily_token_limit": 0}],
}


@pytest.fixture
async def weir(tmp_path):
    async with Weir(SETTINGS, tmp_path) as weir:
        yield weir


def said(weir, group, user, text="hello", by="mention", **more):
    message = Message(Caller(group, user, text=text, is_admin=True), text, addressed_by=by, **more)
    weir.messages.arrive(message)
    weir.payers.handed(message, "p")
    return message


def payer(weir, request=None, **origin):
    prompt = request and Request("m", [{"role": "user", "content": json.dumps({"Message": request})}])
    caller = weir.payers.charge(Origin("p", **origin), prompt).caller
    assert caller.plugin == "p"
    return caller.account, caller.user


async def test_a_member_pays_only_for_what_they_asked_for(weir):
    assert payer(weir, message=said(weir, 1, 7)) == ("1", "7")
    assert payer(weir, message=said(weir, 1, 7, by="", commands=("draw",))) == ("1", "7")
    assert payer(weir, message=said(weir, 1, 7), is_for_chat=True) == ("1", "")
    assert payer(weir, chat=Caller(2)) == ("2", "")
    assert payer(weir, chat=Caller(None, 7)) == ("@private", "7")
    assert payer(weir) == ("@unattributed", "")
    overheard = weir.payers.charge(Origin("p", said(weir, 1, 7, by=""))).caller
    assert (overheard.account, overheard.user, overheard.excerpt, overheard.is_admin) == ("1", "", "", False)


async def test_a_worker_is_charged_to_whom_it_quotes(weir):
    first = said(weir, 1, 7, "what is a weir")
    said(weir, 1, 8, 'and a "dam"?\nplease')
    said(weir, 2, 9, "what is a weir")
    worker = {"woken_by": first, "chat": Caller(1)}
    assert payer(weir, "what is a weir", **worker) == ("1", "7")
    assert payer(weir, 'and a "dam"?\nplease', **worker) == ("1", "8")
    assert payer(weir, 'what is a weir and a "dam"?\nplease', **worker) == ("1", "")
    assert payer(weir, "sum it up", **worker) == ("1", "")


async def test_a_worker_for_all_groups_never_guesses(weir):
    first = said(weir, 1, 7, "hi")
    assert payer(weir, "a picture", woken_by=first) == ("@unattributed", "")
    assert payer(weir, "this is another's", woken_by=first) == ("@unattributed", "")
    assert (
        weir.payers.charge(Origin("p", woken_by=first), Request("m", "", "hi", typed="hi")).message is first
    )
    said(weir, 2, 8, "hi there")
    assert payer(weir, "hi there", woken_by=first) == ("2", "8")
    said(weir, 1, 9, "hi there")
    assert payer(weir, "hi there", woken_by=first) == ("@unattributed", "")


async def test_overheard_talk_in_an_only_at_group_makes_no_call(weir):
    messages = [said(weir, 3, 7, by=""), said(weir, 3, 7), said(weir, 3, 7, by="", commands=("x",))]
    origins = [*(Origin("p", one) for one in messages), Origin("p", chat=Caller(3))]
    admitted = [await weir.payers.admits(weir.payers.charge(origin)) for origin in origins]
    assert admitted == [False, True, True, True]


async def test_complaints_give_way_to_one_stop_message(weir):
    complaints = weir.complaints
    asked, other = (weir.payers.charge(Origin("p", said(weir, 4, user))) for user in (7, 8))
    assert not complaints.are_expected
    refused = await weir.admission.precheck(asked.caller)
    complaints.note(asked, refused)
    assert complaints.are_expected
    assert complaints.is_complaint(asked, "呜呜，脑子转不动了")
    assert not complaints.is_complaint(asked, "")
    assert not complaints.is_complaint(other, "An error is a mistake.")
    assert complaints.is_complaint(other, f"Sorry: {refused}")
    assert complaints.is_complaint(other, f"402 botweir: {refused}"[:45])
    notices = [await complaints.instead(asked, "oh no", Caller(4)) for _ in range(2)]
    assert notices == [refused.message, None]
    assert not complaints.is_complaint(other, refused.message)


async def test_results_are_not_taken_for_complaints(weir):
    refused = await weir.admission.precheck(Caller(4))
    command = weir.payers.charge(Origin("p", said(weir, 1, 7, commands=("weather",))))
    answered = weir.payers.charge(Origin("p", said(weir, 1, 8)))
    await spend(weir, answered.caller)
    for charge in (command, answered):
        weir.complaints.note(charge, refused)
        assert not weir.complaints.is_complaint(charge, "Sunny, 20 degrees")
        assert weir.complaints.is_complaint(charge, "请求失败，正在重试")


async def test_an_answer_to_an_earlier_message_lets_no_complaint_through(weir):
    await spend(weir, weir.payers.charge(Origin("p", said(weir, 1, 8))).caller)
    await asyncio.sleep(0.02)  # Windows' clock is coarse
    later = weir.payers.charge(Origin("p", said(weir, 1, 8)))
    weir.complaints.note(later, await weir.admission.precheck(Caller(4)))
    assert weir.complaints.is_complaint(later, "呜呜，脑子转不动了")
