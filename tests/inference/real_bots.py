"""Five real bots, none of which names its caller, behind the relay and the proxy.

Each has a test file of its own, so that they can run side by side.
"""

from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from tests.inference.trial import GROUPS, QUIET, QUOTE, SETTINGS, Score, Trial, members
from tests.support.astrbot import Rig
from tests.support.gateway import Gateway
from tests.support.llm import MockLLM
from tests.support.programs import free_port
from tests.support.qq import MockQQ, until
from tests.support.real_plugins import RealPlugin

KEY = "the-client-key"
EVERYONE = [(group, user) for group in GROUPS for user in members(group)]
PRIVATE = [(None, 9100011), (None, 9100042)]
ANSWER_POKES = ("moellmchats", "suggarchat")
FREE_COMMANDS = {"astrbot": "/sid", "deepseek": "/deepseek model --list"}
# suggarchat rests for some seconds after an answer, and its chat's next question waits for that.
HABITS = {"llmchat": {"merges": True}, "suggarchat": {"pause": 3.5}}
# moellmchats tries again after 4 and 12 seconds, and says so each time.
RETRY_SECONDS = {"moellmchats": 13}


async def check(name):
    async with staged(name) as trial:
        await ordinary_talk(trial)
        await look_alikes(trial)
        await clean_stop(trial, "member")
        await clean_stop(trial, "group")


@asynccontextmanager
async def staged(name):
    async with AsyncExitStack() as stack:
        llm = await stack.enter_async_context(MockLLM())
        settings = SETTINGS | {"providers": [{"id": "vendor", "base_url": llm.base_url}]}
        gateway = Gateway(settings, env={"BOTWEIR_CLIENT_KEY": KEY})
        base_url, ws_url = (
            f"{gateway.url}/key/{KEY}/to/vendor",
            gateway.ws_url.replace("/ws", f"/key/{KEY}/ws"),
        )
        if name == "astrbot":
            port = free_port()
            gateway.arguments += ["--bot", f"ws://127.0.0.1:{port}/ws"]
            await stack.enter_async_context(gateway)
            rig = Rig({}, llm=llm, api_base=base_url, onebot_port=port, dial=ws_url)
            qq = (await stack.enter_async_context(rig)).qq
            ask = qq.say
        else:
            bot = RealPlugin(name, base_url)
            gateway.arguments += ["--bot", bot.ws_url]
            await stack.enter_async_context(gateway)
            await stack.enter_async_context(bot)
            qq = await stack.enter_async_context(MockQQ())
            await qq.dial(ws_url)
            ask = partial(bot.ask, qq)
        trial = Trial(gateway, llm, qq, ask, **HABITS.get(name, {}))
        trial.name, trial.settings = name, settings
        await ask(919999, 9199991, "the first answer takes a bot longest")
        await trial.hear_out([(919999, 9199991)], 0)
        yield trial
        assert "Traceback" not in gateway.log()
        assert KEY not in f"{llm.calls} {gateway.log()}"


async def ordinary_talk(trial):
    score = Score()
    is_choosy = trial.name == "moellmchats"  # it answers neither strangers in private nor these quotes
    for askers in (EVERYONE, EVERYONE):
        await trial.qq.say(GROUPS[0], 9100019, "a bystander says something else", at=False)
        await trial.ordinary(score, askers)
    await trial.ordinary(score, [*EVERYONE[::3], *PRIVATE], ignored=PRIVATE * is_choosy)
    await trial.ordinary(score, EVERYONE[::3], before=QUOTE, ignored=EVERYONE * is_choosy)
    if trial.name == "astrbot":
        trial.tool_steps, before = 2, score.calls
        await trial.ordinary(score, EVERYONE[::3])
        await trial.alike(score, EVERYONE[1::3], "在吗")
        trial.tool_steps = 0
        assert score.calls == before + 18
    print(trial.name, "ordinary", score)
    assert score.calls >= 11 and not score.wrong_group
    assert score.right >= 0.99 * score.calls, score


async def look_alikes(trial):
    score = Score()
    await trial.alike(score, EVERYONE, "你好")
    await trial.alike(score, [(group, 9100055) for group in GROUPS], "在吗")
    await trial.alike(score, EVERYONE[1::3], "?!")
    await trial.round(score, EVERYONE[2::3], trial.picture)
    await trial.round(
        score, EVERYONE[::3], trial.poke, ignored=() if trial.name in ANSWER_POKES else EVERYONE
    )
    print(trial.name, "alike", score)
    assert score.calls >= 12 and not score.wrong_group, score
    assert score.right >= 0.9 * score.calls, score


async def clean_stop(trial, who):
    group = GROUPS[0 if who == "member" else 1]
    user = members(group)[1]
    row = {"scope": who, "limit": 1, "groups": [group]} | ({"users": [user]} if who == "member" else {})
    await trial.gateway.configure(trial.settings | {"budgets": [row]})
    first = len(trial.llm.calls)
    heard = await trial.stop(group, user, RETRY_SECONDS.get(trial.name, QUIET))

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

    def answers():
        return [text for text in trial.qq.heard(group)[before:] if "is used up" not in text]

    due = who == "member" or trial.name in FREE_COMMANDS
    await until(lambda: len(answers()) >= due)
    await trial.settle(RETRY_SECONDS.get(trial.name, QUIET))
    assert len(answers()) == due, answers()
