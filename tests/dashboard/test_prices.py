"""The page says which costs are guesses."""

import pytest
from playwright.async_api import expect

from tests.support import proxy
from tests.support.gateway import ADMIN_TOKEN

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_guess_is_marked_and_each_call_names_its_price(new_page):
    async with proxy.running() as rig:
        for model in ("mystery", "gpt-5-mini", "qwen3:8b"):
            await rig.ask(model=model)
        await rig.gateway.post_admin("welcome", {})
        page = await new_page()
        await page.goto(f"{rig.gateway.url}/#token={ADMIN_TOKEN}")
        await expect(page.get_by_role("link", name="¥0.05 is a guess")).to_be_visible()
        await page.locator(".groups a").first.click()
        await page.locator("li > button:has(.label)").first.click()
        await expect(page.locator("td.cost .badge")).to_have_text(["local", "list price", "guess"])
