from contextlib import suppress

import pytest
from openai import APIStatusError
from playwright.async_api import expect

from tests.dashboard.conftest import browser, new_page
from tests.pacing.test_in_hosts import ONLY
from tests.support import proxy
from tests.support.gateway import ADMIN_TOKEN

__all__ = ["browser", "new_page"]

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_today_shows_the_pace_and_who_is_slowed(new_page):
    async with proxy.running(ONLY) as rig:
        for _ in range(6):
            with suppress(APIStatusError):
                await rig.ask()
        page = await new_page()
        await page.goto(f"{rig.gateway.url}/#token={ADMIN_TOKEN}")
        await expect(page.get_by_role("region", name="This month")).to_contain_text("¥0.13")
        slowed = page.get_by_role("region", name="Being slowed").get_by_role("link")
        await expect(slowed).to_contain_text("Stopped")
        await slowed.click()
        await expect(page.get_by_text("their share of the monthly budget")).to_be_visible()
        await page.locator("li > button:has(.label)").first.click()
        await expect(page.get_by_role("dialog")).to_contain_text("Share for today")
