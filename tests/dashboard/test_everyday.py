"""An operator's everyday tasks, in Chromium on a real gateway."""

import csv
import re
from datetime import datetime

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.llm import MockLLM
from tests.support.pages import button, is_served, signed_in

pytestmark = pytest.mark.asyncio(loop_scope="module")

LONG = "some-vendor/a-model-with-a-very-long-name-instruct-"
SETTINGS = {
    "refresh_time": f"{(datetime.now().hour + 12) % 24:02}:00",  # so that no test meets a reset
    "http_limit": {"capacity": 1000},
    "prices": [{"model": "main", "input": 1, "output": 1}, {"model": "dear", "input": 90, "output": 90}],
    "groups": [
        *({"group_id": str(n), "daily_token_limit": 1000} for n in (11, 12)),
        {"group_id": "13", "daily_token_limit": 0},
        {"group_id": "14", "daily_token_limit": 1_004_321},
        {"group_id": "15", "daily_token_limit": -1},
        *({"group_id": str(n), "remark": f"room {n}"} for n in range(500, 560)),
    ],
    "budgets": [
        {"scope": "group", "groups": ["16"], "period": "month", "unit": "cost", "limit": 20},
        {"scope": "global", "groups": ["17", "18"], "unit": "calls", "limit": 9},
    ],
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def gateway():
    async with MockLLM() as llm, Gateway(SETTINGS, llm=llm.base_url) as gateway:
        yield gateway


@pytest.fixture
def visit(gateway, new_page):
    async def visit(view, **options):
        return await signed_in(await new_page(**options), f"{gateway.url}/", view)

    return visit


async def test_the_dearest_member_call_and_model_come_first(gateway, visit):
    for user, model in ((8, "dear"), (8, "main"), *[(7, "main")] * 3):
        assert await is_served(gateway, 10, user, model=model)
    page = await visit("group?id=10")
    members = page.get_by_role("region", name="Members")
    await expect(members.locator("bdi")).to_have_text(["7", "8"])
    await button(page, "Cost").click()
    await expect(members.locator("b")).to_have_text(["¥0.09", "¥0.003"])
    await members.locator("li button").first.click()
    await button(page.get_by_role("dialog"), "Cost").click()
    await page.reload()
    await expect(page.locator("td.model")).to_contain_text(["dear", "main"])
    await button(page, "Close").click()
    await page.locator(".tools").get_by_role("link", name="History").click()
    await expect(page.get_by_role("region", name="Models").locator("li:has(.tone0)")).to_contain_text("dear")


async def test_back_from_an_open_dialog_leaves_the_last_views_address_alone(gateway, visit):
    assert await is_served(gateway, 19)
    page = await visit("history?range=30d")
    await page.goto(f"{gateway.url}/#/group?id=19&member=7")
    await expect(page.locator("td.model")).to_be_visible()
    await page.go_back()
    await expect(page.get_by_role("region", name="Models")).to_be_visible()
    await expect(button(page, "30 days")).to_have_attribute("aria-pressed", "true")


async def test_adjust_says_what_will_happen_before_it_does(gateway, visit):
    assert [await is_served(gateway, 11) for _ in range(2)] == [True, False]
    await gateway.post_admin("group", {"group_id": "11", "set": {"daily_token_limit": 400}})
    page = await visit("group?id=11")
    await expect(page.locator(".notes")).to_contain_text("until")
    await button(page, "Adjust").click()
    amount = page.get_by_label("Extra allowance")
    await amount.press_sequentially("100\n")
    await expect(amount).to_have_accessible_description(
        "New limit: 500 tokens. Calls will be stopped by: Daily limit."
    )
    await amount.fill("1k")
    await expect(amount).to_have_accessible_description("New limit: 1,400 tokens. Calls will pass.")
    await button(page, "Grant").click()
    await expect(page.locator(".notes li", has_text="Stopped by")).to_contain_text("ended")
    await expect(page.locator(".budgets")).to_contain_text("1,000 / 1,400")

    await page.goto(f"{gateway.url}/#/group?id=13")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("13")
    await button(page, "Adjust").click()
    await expect(page.get_by_text("That limit is 0")).to_be_visible()
    await expect(button(page, "Reset")).to_be_disabled()

    await page.goto(f"{gateway.url}/#/group?id=16")
    await button(page.locator("li", has_text="Monthly cost"), "Adjust").click()
    await amount.press_sequentially("200k\n")
    await expect(amount).to_have_accessible_description(re.compile("¥200,020.00. That is 10,001 times"))
    assert (await gateway.admin("activity", group_id="16"))["notes"] == []


async def test_a_grant_whose_answer_is_lost_is_applied_once(gateway, visit):
    page, lost = await visit("group?id=12"), []

    async def lose_the_first(route):
        if route.request.post_data_json.get("dry_run") or lost:
            await route.continue_()
        else:
            lost.append(await route.fetch())
            await route.abort()

    await page.route("**/api/grant?*", lose_the_first)
    await button(page, "Adjust").click()
    await page.get_by_label("Extra allowance").press_sequentially("500\n")
    await expect(page.get_by_role("alert")).to_contain_text("The change may have been made")
    await button(page, "Grant").click()
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert (await gateway.admin("usage", group_id="12"))["groups"][0]["budgets"][0]["limit"] == 1500


async def test_search_sort_filter_and_scroll_survive_back_and_reload_and_reach_the_export(visit):
    page = await visit("today")
    rows = page.locator(".groups li")
    await page.get_by_label("Search").press_sequentially("room 5")
    await page.get_by_label("Sort by").select_option("id")
    await page.get_by_label("Show").select_option("normal")
    await button(page, "Show more (30 left)").click()
    await expect(rows).to_have_count(60)
    wanted = page.get_by_role("link", name="room 550")

    async def open_it():
        await wanted.click()
        await expect(page.get_by_role("heading", level=1)).to_be_in_viewport()

    await open_it()
    await page.go_back()
    await expect(wanted).to_be_in_viewport()
    await page.reload()
    await expect(wanted).to_be_in_viewport()
    await open_it()
    await page.locator("main").get_by_role("link", name="Today").click()
    await expect(wanted).to_be_in_viewport()
    await expect(page.get_by_label("Search")).to_have_value("room 5")
    await expect(page.get_by_label("Show")).to_have_value("normal")

    await button(page.get_by_role("region", name="Groups", exact=True), "Export").click()
    async with page.expect_download() as started:
        await button(page, "CSV, for Excel").click()
    lines = (await (await started.value).path()).read_text("utf-8-sig").splitlines()
    assert [row["remark"] for row in csv.DictReader(lines)] == await rows.locator("bdi").all_inner_texts()


async def test_figures_and_long_names_are_whole_on_a_phone(gateway, visit):
    for size in ("7b", "70b"):
        assert await is_served(gateway, 14, model=LONG + size)
    page = await visit("group?id=14", viewport={"width": 360, "height": 740})
    await expect(page.locator(".budgets")).to_contain_text("2,000 / 1,004,321")
    await page.goto(f"{gateway.url}/#/history?group=14")
    names = page.get_by_role("region", name="Models").locator("bdi")
    await expect(names).to_have_count(2)
    assert await names.evaluate_all("all => all.every(name => name.scrollWidth <= name.clientWidth)")
    assert await page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


async def test_a_made_up_group_is_not_found_and_one_with_no_limit_says_so(gateway, visit):
    page = await visit("group?id=404")
    await expect(page.get_by_text("No group 404 is known")).to_be_visible()
    await page.goto(f"{gateway.url}/#/group?id=15")
    await expect(page.get_by_text("No daily limit applies here")).to_be_visible()


async def test_a_shared_budget_with_no_name_says_whom_it_covers(visit):
    page = await visit("today")
    await expect(page.locator(".budgets .name")).to_have_text("Daily calls · for 17, 18")


async def test_activity_goes_on_to_its_last_line(gateway, visit):
    for _ in range(35):
        await gateway.post_admin("grant", {"group_id": "559", "amount": 1})
    page = await visit("activity?search=room+559")
    await expect(page.locator(".notes li")).to_have_count(30)
    await button(page, "Show more").click()
    await expect(page.locator(".notes li")).to_have_count(35)
    await expect(button(page, "Show more")).to_have_count(0)


async def test_an_outage_shows_when_scrolled_and_a_sign_out_during_it_holds(gateway, visit):
    page = await visit("today")
    await expect(page.locator(".groups li").nth(29)).to_be_attached()
    await page.locator("footer").scroll_into_view_if_needed()
    [cookie] = await page.context.cookies()
    await gateway.stop()
    try:
        await expect(page.get_by_role("alert")).to_be_in_viewport()
        await expect(page.locator("footer")).to_contain_text("No connection")
        await button(page, "Sign out").click()
        await expect(page.get_by_text("botweir has not answered yet")).to_be_visible()
        await expect(page.locator(".groups")).to_have_count(0)
        await page.goto("about:blank")
    finally:
        await gateway.start()
    async with page.expect_response("**/sign-out?*"):
        await page.goto(gateway.url)
    copied = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    async with gateway.http.get(f"{gateway.url}/api/usage", headers=copied) as answer:
        assert answer.status == 401
    await page.get_by_label("Admin token").press_sequentially(f"{ADMIN_TOKEN}\n")
    await expect(page.get_by_text("SQLite is healthy")).to_be_visible()
