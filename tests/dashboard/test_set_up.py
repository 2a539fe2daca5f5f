"""The gateway's set-up steps, in Chromium."""

import pytest
from playwright.async_api import expect

from tests.support.gateway import ADMIN_TOKEN
from tests.support.proxy import running

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_the_page_lists_what_is_missing_until_a_call_is_charged_to_a_chat(new_page):
    async with running() as rig:
        page = await new_page()
        await page.goto(f"{rig.gateway.url}/#token={ADMIN_TOKEN}")
        await page.get_by_role("button", name="Skip").click()
        card = page.get_by_role("region", name="What group budgets still need")
        await expect(card.get_by_text("To do")).to_have_count(3)
        await expect(card).to_contain_text(f"Make {rig.gateway.base_url} the bot's API base URL")
        await rig.ask()
        await expect(card).to_be_hidden()
        await expect(page.get_by_text("Calls are charged to their chats.")).to_be_visible()
