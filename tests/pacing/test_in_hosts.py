"""`monthly_budget` in real AstrBot, in NoneBot, and in a real bot behind the gateway."""

import calendar
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.nonebot.test_own_clients import HELPER
from tests.support.astrbot import BOTWEIR, VERSIONS, Rig
from tests.support.gateway import Gateway
from tests.support.llm import MockLLM
from tests.support.nonebot import NoneBot
from tests.support.programs import free_port
from tests.support.qq import until

TODAY = datetime.now(UTC)
DAYS_LEFT = calendar.monthrange(TODAY.year, TODAY.month)[1] - TODAY.day + 1
# A share of two to four calls at the stand-in price, whatever the date.
ONLY = {"monthly_budget": f"{0.13 * DAYS_LEFT:.2f}", "timezone": "UTC"}
# A plugin's own client moves only to a model that its vendor seems to have, as in NoneBot.
FALLBACKS = {"in_nonebot": "main-cheap"}
STOPPED, MOVED = "为了让大家都能用上", "将由更便宜的模型回答"


@asynccontextmanager
async def in_astrbot(version, settings):
    async with Rig({BOTWEIR: None}, version=version) as rig:
        await rig.configure(**settings)
        yield rig


def in_nonebot(_, settings):
    return NoneBot(
        settings,
        plugins={"spender": Path(__file__).parents[1] / "nonebot/spender_plugin.py", "helper": HELPER},
    )


@asynccontextmanager
async def behind_the_gateway(version, settings):
    port = free_port()
    async with (
        MockLLM() as llm,
        Gateway(settings, llm=llm.base_url, bot=f"ws://127.0.0.1:{port}/ws") as gateway,
        Rig(
            {}, version=version, llm=llm, api_base=gateway.base_url, onebot_port=port, dial=gateway.ws_url
        ) as rig,
    ):
        yield rig


HOSTS = [
    *((in_astrbot, version) for version in VERSIONS),
    (in_nonebot, ""),
    (behind_the_gateway, VERSIONS[-1]),
]


@pytest.mark.parametrize(("host", "version"), HOSTS)
@pytest.mark.parametrize("fallback", [False, True])
async def test_a_heavy_user_is_slowed_and_told_once_and_the_next_person_is_answered(host, version, fallback):
    cheap = FALLBACKS.get(host.__name__, "cheap")
    prices = [{"model": "main", "per_call": 0.024}, {"model": cheap, "per_call": 0.0001}]
    policy = {"over_limit_policy": {"fallback_provider_id": cheap}, "prices": prices} if fallback else {}
    async with host(version, ONLY | policy) as bot:
        qq, notice = bot.qq, MOVED if fallback else STOPPED

        async def ask(user, text):
            count = len(qq.heard(1001))
            await qq.say(1001, user, text)
            await until(lambda: len(qq.heard(1001)) > count)
            return qq.heard(1001)[count]

        def notices():
            return [text for text in qq.heard(1001) if notice in text]

        for number in range(9):
            await ask(7, f"what is question number {number} about?")
            if notices() or bot.llm.calls[-1].body["model"] == cheap:
                break
        await until(notices)
        assert "00:00" in notices()[0]
        if fallback:
            await until(lambda: bot.llm.calls[-1].body["model"] == cheap)
            return
        calls = len(bot.llm.calls)
        await qq.say(1001, 7, "and how about one more?")
        assert await ask(8, "may I ask something too?") == "ok"
        assert "今日份额" in await ask(7, "/quota")
        assert (len(notices()), len(bot.llm.calls)) == (1, calls + 1)
