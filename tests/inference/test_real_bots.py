"""Five real bots, none of which names its caller, behind the relay and the proxy."""

from contextlib import AsyncExitStack
from functools import partial

import pytest
import pytest_asyncio

from tests.inference.trial import GROUPS, SETTINGS, Score, Trial, members
from tests.support.astrbot import Rig
from tests.support.gateway import Gateway
from tests.support.llm import MockLLM
from tests.support.programs import free_port
from tests.support.qq import MockQQ, until
from tests.support.real_plugins import NAMES, RealPlugin

pytestmark = pytest.mark.asyncio(loop_scope="module")

EVERYONE = [(group, user) for group in GROUPS for user in members(group)]
FREE_COMMANDS = {"astrbot": "/sid", "deepseek": "/deepseek model --list"}
# moellmchats tries again after 4 and 12 seconds, and says so each time.
RETRY_SECONDS = {"moellmchats": 13}


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=[*NAMES, "astrbot"])
async def trial(request):
    name = request.param
    async with AsyncExitStack() as stack:
        llm = await stack.enter_async_context(MockLLM())
        gateway = Gateway(SETTINGS, llm=llm.base_url)
        if name == "astrbot":
            port = free_port()
            gateway.arguments += ["--bot", f"ws://127.0.0.1:{port}/ws"]
            await stack.enter_async_context(gateway)
            rig = Rig({}, llm=llm, api_base=gateway.base_url, onebot_port=port, dial=gateway.ws_url)
            qq = (await stack.enter_async_context(rig)).qq
            ask = qq.say
        else:
            bot = RealPlugin(name, gateway.base_url)
            gateway.arguments += ["--bot", bot.ws_url]
            await stack.enter_async_context(gateway)
            await stack.enter_async_context(bot)
            qq = await stack.enter_async_context(MockQQ())
            await qq.dial(gateway.ws_url)
            ask = partial(bot.ask, qq)
        trial = Trial(gateway, llm, qq, ask, 4.5 if name == "suggarchat" else 1.5)  # it pauses as it goes
        trial.name = name
        await ask(919999, 9199991, "the first answer takes a bot longest")
        await until(lambda: qq.replies)
        await trial.settle()
        yield trial
        assert "Traceback" not in gateway.log()


async def test_ordinary_talk_is_charged_to_its_member(trial):
    score = Score()
    for askers in (EVERYONE, EVERYONE, [*EVERYONE[::3], (None, 9100011), (None, 9100042)]):
        await trial.qq.say(GROUPS[0], 9100019, "a bystander says something else", at=False)
        await trial.ordinary(score, askers)
    quote = [{"type": "reply", "data": {"id": "1"}}]
    await trial.round(score, EVERYONE[::3], lambda *who: trial.ask(*who, trial.question(*who), before=quote))
    print(trial.name, "ordinary", score)
    assert score.calls >= 11 and not score.wrong_group
    assert score.right >= 0.99 * score.calls, score


async def test_the_same_short_text_from_every_group_at_once(trial):
    score = Score()
    await trial.alike(score, EVERYONE, "你好")
    await trial.alike(score, [(group, 9100055) for group in GROUPS], "在吗")
    await trial.alike(score, EVERYONE[1::3], "?!")
    await trial.round(score, EVERYONE[2::3], trial.picture)
    await trial.round(score, EVERYONE[::3], trial.poke)
    print(trial.name, "alike", score)
    assert score.calls >= 12 and not score.wrong_group, score
    assert score.right >= 0.9 * score.calls, score


@pytest.mark.parametrize("who", ["member", "group"])
async def test_a_stop_is_clean_and_the_others_go_on(trial, who):
    group = GROUPS[0 if who == "member" else 1]
    user = members(group)[1]
    row = {"scope": who, "limit": 1, "groups": [group]} | ({"users": [user]} if who == "member" else {})
    await trial.gateway.configure(SETTINGS | {"budgets": [row]})
    first = len(trial.llm.calls)
    heard = await trial.stop(group, user, RETRY_SECONDS.get(trial.name, 1.5))

    told = heard.pop(group)
    if trial.name == "moellmchats":
        told.pop()  # it answers a bare picture with a line of its own, and needs no model for that
    assert [("is used up" in text) for text in told] == ([] if who == "member" else [True]), told
    assert [len(answers) for answers in heard.values()] == [2, 2], heard
    booked = await trial.ledger()
    assert {booked.get(n, [None])[0] for n in range(first, len(trial.llm.calls))} == set(heard)

    before = len(trial.qq.heard(group))
    await trial.ask(group, user, trial.question(group, user))
    if who == "member":
        await trial.ask(group, user + 1, trial.question(group, user + 1))
    elif trial.name in FREE_COMMANDS:
        await trial.qq.say(group, user, FREE_COMMANDS[trial.name], at=False, role="owner")
    await trial.settle(RETRY_SECONDS.get(trial.name, 1.5))
    answers = [text for text in trial.qq.heard(group)[before:] if "is used up" not in text]
    assert len(answers) == (who == "member" or trial.name in FREE_COMMANDS), answers
