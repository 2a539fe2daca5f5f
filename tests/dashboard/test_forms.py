"""The settings forms, as an operator fills them in."""

import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.dashboard.test_on_gateway import open_group_settings, save, visit
from tests.support.gateway import Gateway
from tests.support.pages import button

__all__ = ["visit"]

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = {
    "limited_groups": ["100"],
    "http_limit": {"capacity": 1000},
    "groups": [{"group_id": str(number)} for number in range(100, 160)],
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def gateway():
    async with Gateway(SETTINGS) as gateway:
        yield gateway


async def stored(gateway, key):
    return (await gateway.admin("settings"))["values"][key]


async def test_rows_are_said_in_words_with_their_units(gateway, visit):
    page = await visit("settings?page=rates")
    await button(page.get_by_role("region", name="Command limits"), "Add").click()
    await page.get_by_label("Command", exact=True).fill("draw")
    await expect(page.locator(".fold")).to_have_text("draw 3 uses, then one every 20 s, for each person")
    await page.get_by_label("Every").fill("2 min")
    await page.get_by_role("link", name="Budgets and prices").click()
    await button(page, "A daily sum for each plugin").click()
    await expect(page.get_by_label("Limit", exact=True)).to_have_accessible_description("CNY")
    await page.get_by_label("Limit", exact=True).fill("5 CNY")
    await save(page)
    await expect(page.locator(".fold b")).to_have_text("¥5.00 a day, for each plugin")
    await page.get_by_role("link", name="Rate limits").click()
    await expect(page.locator(".fold")).to_contain_text("3 uses, then one every 2 min, for each person")


async def test_a_mistake_of_a_whole_row_and_a_second_row_among_sixty_are_shown(visit):
    page = await visit("settings?page=groups")
    await button(page, "Add").click()
    await page.get_by_label("Group", exact=True).fill("150")
    await page.get_by_role("link", name="Budgets and prices").click()
    await button(page.get_by_role("region", name="Prices"), "Add").click()
    await page.get_by_label("Model", exact=True).fill("mine")
    await button(page, "Save").click()
    await expect(page.get_by_text("give input and output")).to_be_in_viewport()
    await button(page, "Remove mine").click()
    await button(page, "Save").click()
    group = page.get_by_label("Group", exact=True)
    await expect(group).to_have_accessible_description(re.compile("has two rows"))
    await expect(group).to_be_focused()
    await expect(group).to_be_in_viewport()


async def test_unsaved_rows_merge_with_a_save_elsewhere(gateway, visit):
    page = await visit("settings?page=groups")
    for group in ("101", "102"):
        await button(page, group).click()
        await page.get_by_label("Remark").fill("here")
    await gateway.post_admin("group", {"group_id": "103", "set": {"remark": "there"}})
    await save(page)
    assert [row["remark"] for row in await stored(gateway, "groups")][1:4] == ["here", "here", "there"]


async def test_an_id_that_was_saved_without_enter_is_whole(gateway, visit):
    page = await visit("settings")
    for user in ("10001", "10002"):
        await page.get_by_label("Exempt users").press_sequentially(user)
        await save(page)
    assert await stored(gateway, "exempt_users") == ["10001", "10002"]


async def test_a_save_whose_answer_is_lost_is_reported_truly(gateway, visit):
    page, losses = await visit("settings?page=chat"), 1

    async def lose(route):
        nonlocal losses
        if route.request.method != "POST" or not losses:
            return await route.continue_()
        losses -= 1
        await route.fetch()
        return await route.abort()

    await page.route("**/api/settings?*", lose)
    await page.get_by_label("Warn at").fill("70%")
    await save(page)
    losses = 2
    await page.get_by_label("Warn at").fill("60%")
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("may or may not be saved")
    await save(page)
    assert (await stored(gateway, "alerts"))["percent"] == 60


async def test_unsaved_edits_are_never_dropped_unasked(visit):
    page = await visit("group?id=110")
    await open_group_settings(page)
    await page.get_by_label("Remark").fill("half done")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("alert")).to_have_text("Save these changes, or discard them?")
    await page.go_back()
    await page.get_by_role("link", name="Go back to them").click()
    await expect(page.get_by_label("Remark")).to_have_value("half done")
    async with page.expect_event("dialog") as asked:
        await page.close(run_before_unload=True)
    assert (await asked.value).type == "beforeunload"
    await (await asked.value).accept()


async def test_what_does_nothing_says_so(visit):
    page = await visit("group?id=120")
    await open_group_settings(page)
    await expect(page.get_by_label("Daily limit", exact=True)).to_have_attribute("placeholder", "No limit")
    await expect(page.get_by_text("so the global limit does not apply")).to_be_visible()
    await expect(page.get_by_label("Only @bot")).to_have_accessible_description(re.compile("does nothing"))
    page = await visit("settings?page=general")
    await expect(page.get_by_label("Wake words")).to_be_visible()
    await expect(page.get_by_label("Meter plugins' own calls")).to_have_count(0)
