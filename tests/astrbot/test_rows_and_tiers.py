"""Hours, fallback rows, tiers and the context cap, as AstrBot's form saves them."""

import pytest

from tests.support.llm import Answer

pytestmark = pytest.mark.asyncio(loop_scope="module")

RIG = {}
NO_PAUSES = {"event_limit": {"enabled": False}, "loop_breaker": {"enabled": False}, "language": "en"}


async def test_a_sponsor_gets_more_of_the_main_model_and_then_the_fallback(rig, group):
    row = {"scope": "member", "period": "week", "unit": "calls", "limit": "1", "fallback": True}
    await rig.configure(
        over_limit_policy={"fallback_provider_id": "cheap"},
        budgets=[row | {"hours": "0-24", "days": ["周一至周日"]}],
        tiers=[{"users": ["2"], "factor": "2"}],
        **NO_PAUSES,
    )
    for number, user in enumerate((1, 1, 2, 2, 2)):
        await rig.tell(group, user, f"hello {number}")
    assert [call.model for call in rig.llm.calls] == ["main", "cheap", "main", "main", "cheap"]


async def test_a_growing_history_is_named_and_the_cap_mends_it(rig, group):
    await rig.configure(daily_token_limit="250k", **NO_PAUSES)
    rig.llm.script = lambda body: Answer("word " * 1600, prompt_tokens=None)
    for turn in range(20):
        await rig.tell(group, 1, f"turn {turn}.")
    [row] = (await rig.admin("usage", group_id=group))["groups"]
    assert row["state"] == "stopped" and row["history_tokens"] > 16_000
    await rig.configure(context_cap="16k", **NO_PAUSES)
    await rig.tell(group, 1, "once more")
    assert "once more" in str(rig.llm.calls[-1].messages)
    assert rig.llm.calls[-1].usage["prompt_tokens"] <= 16_000
