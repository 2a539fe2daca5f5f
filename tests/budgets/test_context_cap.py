"""The cap for every chat, and the advice to set it."""

import pytest

from botweir import Caller, Refused, Usage
from botweir.admin.api import usage
from botweir.admin.api.params import Params
from botweir.admin.quota.command import quota
from botweir.llm.size import estimate, size_of
from botweir.settings.parse import SettingsError, parse
from tests.support.weirs import spend

ADMIN = Caller(1, 9, is_admin=True)


async def talk_until_stopped(weir, history):
    for replies in range(200):
        history.append({"role": "user", "content": "why? " * 80})
        try:
            async with weir.meter(Caller(1, 7), "main", messages=history) as call:
                call.report(Usage(estimate(size_of(call.messages)), 0, 900))
        except Refused:
            return replies
        history.append({"role": "assistant", "content": "because " * 450})
    raise AssertionError("never stopped")


async def shown(weir):
    await weir.alerts.deliver()
    (group,) = (await usage.usage(weir, Params({})))["groups"]
    why = await quota(weir, ADMIN, "why")
    return ["context_cap" in weir.host.told[-1], "context_cap" in why, group["history_tokens"] > 16_000]


async def test_a_row_overrides_the_cap_of_every_chat(start):
    rows = [
        {"group_id": 2, "context_cap": "3.2万", "context_limit_05": True},
        {"group_id": 3, "context_cap": -1},
        {"group_id": 4, "context_cap": "", "context_limit_05": True},
        {"group_id": 5, "context_limit_05": True, "daily_token_limit": -1},
        {"group_id": 6, "context_limit_05": False},
    ]
    weir = await start(context_cap="16k", groups=rows)
    caps = [weir.rules.context_cap(Caller(group, 7)) for group in (2, 3, 4, 5, 6)]
    assert caps == [32_000, None, 5000, 16_000, 16_000]
    history = [{"role": role, "content": "word " * 800} for _ in range(40) for role in ("user", "assistant")]
    for caller in (Caller(1, 7), Caller(None, 7), Caller(1, 7, platform="telegram"), Caller()):
        assert 8000 <= estimate(size_of(weir.trim(caller, history).messages)) <= 16_000


def test_a_cap_of_zero_is_a_mistake():
    with pytest.raises(SettingsError, match="context_cap: 0 would leave no room"):
        parse({"context_cap": 0})


async def test_a_group_stopped_by_its_history_shows_the_setting_that_mends_it(start, clock):
    weir, history = await start(), []
    first_day = await talk_until_stopped(weir, history)
    assert await shown(weir) == [True] * 3
    weir.configure({"timezone": "Asia/Shanghai", "language": "en", "context_cap": "16k"})
    clock.advance(86_400)
    assert await talk_until_stopped(weir, history) > first_day
    assert await shown(weir) == [False] * 3


async def test_history_is_not_blamed_for_other_spend(start):
    weir = await start()
    await spend(weir, tokens=600_000)
    await talk_until_stopped(weir, [])
    assert await shown(weir) == [False] * 3


async def test_history_is_not_blamed_for_a_long_system_prompt(start):
    weir = await start()
    await talk_until_stopped(weir, [{"role": "system", "content": "rule " * 24_000}])
    assert await shown(weir) == [False] * 3
