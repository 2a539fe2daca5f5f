"""The page says where the money went, and its button takes the advice."""

import pytest
from playwright.async_api import expect

from tests.breakdown.talk import OPEN
from tests.support import proxy
from tests.support.gateway import ADMIN_TOKEN
from tests.support.pages import button, signed_in

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_long_history_is_shown_and_one_press_caps_it(new_page):
    async with proxy.running(OPEN) as rig:
        history = []
        for turn in range(30):
            history.append({"role": "user", "content": f"{turn} " + "why " * 1500})
            await rig.ask(messages=history)
            history.append({"role": "assistant", "content": "because"})
        page = await new_page()
        await page.goto(f"{rig.gateway.url}/#token={ADMIN_TOKEN}")
        await page.goto(f"{rig.gateway.url}/#/group?id={rig.group}")
        parts = page.get_by_role("region", name="What prompts are made of")
        await expect(parts.get_by_role("listitem").filter(has_text="History")).to_contain_text("%")
        await expect(page.get_by_text("Nothing breaks it")).to_be_visible()

        advice = page.get_by_role("region", name="Ways to spend less")
        await advice.get_by_role("button", name="Cap the context at 16k").click()
        await expect(advice.get_by_role("status")).to_contain_text("Done")
        await expect(advice.get_by_role("button")).to_have_count(0)
        assert (await rig.gateway.admin("group", group_id=rig.group))["values"]["context_cap"] == 16_000


async def test_with_a_monthly_budget_history_opens_on_money(new_page):
    async with proxy.running(OPEN | {"monthly_budget": 200}) as rig:
        await rig.ask()
        page = await signed_in(await new_page(), f"{rig.gateway.url}/", "history")
        await expect(button(page, "Cost")).to_have_attribute("aria-pressed", "true")
