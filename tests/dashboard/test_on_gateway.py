"""The page in Chromium, on a real gateway."""

import asyncio
import json
import re
from datetime import datetime

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.llm import MockLLM
from tests.support.pages import button, is_served, signed_in

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "<img src=x onerror=alert(1)>"
HALF_A_DAY_AWAY = f"{(datetime.now().hour + 12) % 24:02}:00"  # so that no test meets a reset
SETTINGS = f"""\
# The operator's own note.
daily_token_limit: 1M
user_daily_token_limit: 3000
refresh_time: "{HALF_A_DAY_AWAY}"
http_limit: {{capacity: 1000}}
prices:
  - {{model: main, input: 2, output: 8}}
groups:
  - {{group_id: "50", remark: "{MARKUP}"}}
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def gateway():
    async with MockLLM() as llm, Gateway(SETTINGS, llm=llm.base_url) as gateway:
        yield gateway


@pytest.fixture
def visit(gateway, new_page):
    async def visit(view, at=gateway, **options):
        return await signed_in(await new_page(**options), f"{at.url}/", view)

    return visit


async def save(page):
    await button(page, "Save").click()
    await expect(page.get_by_text("Saved and in force")).to_be_visible()


async def open_group_settings(page):
    await button(page, "Group settings").click()
    await expect(page.locator(".cap")).to_be_visible()  # it comes last, and moves the controls


async def test_sign_in_by_keyboard_and_out_again(gateway, new_page):
    page = await new_page()
    await page.goto(gateway.url)
    token = page.get_by_label("Admin token")
    await expect(token).to_be_focused()
    await page.keyboard.type("wrong\n")
    await expect(page.get_by_role("alert")).to_have_text("That is not the admin token.")
    await token.fill(ADMIN_TOKEN)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("SQLite is healthy")).to_be_visible()
    await page.reload()
    await button(page, "Sign out").click()
    await expect(token).to_be_visible()


async def test_a_limit_set_on_the_page_binds_the_bot_and_a_grant_lifts_it(gateway, visit):
    assert await is_served(gateway, 10)
    page = await visit("today")
    await expect(page.locator("figure")).to_be_visible()  # it pushes the groups down
    await page.get_by_role("link", name=re.compile("^10 ")).click()
    await open_group_settings(page)
    await page.get_by_label("Daily limit", exact=True).fill("1k")
    await button(page, "Save").click()
    await expect(page.get_by_text("Stopped by: Daily limit")).to_be_visible()
    assert not await is_served(gateway, 10)
    assert "# The operator's own note." in gateway.config.read_text("utf-8")

    await button(page, "Adjust").click()
    await expect(page.get_by_label("Extra allowance")).to_be_focused()
    await page.keyboard.type("500\n")
    await expect(page.get_by_text("500 tokens more on the group's daily limit")).to_be_visible()
    assert await is_served(gateway, 10)

    await button(page, "Adjust").click()
    await button(page, "Take back").click()
    await expect(page.get_by_text("500 tokens taken back from the group's daily limit")).to_be_visible()
    await expect(page.get_by_text("incl. 500 granted")).to_have_count(0)


async def test_the_context_cap_is_live_and_an_error_outranks_its_warning(gateway, visit):
    assert await is_served(gateway, 20)
    page = await visit("group?id=20")
    await open_group_settings(page)
    limit, cap = page.get_by_label("Daily limit", exact=True), page.locator(".cap")
    await page.get_by_label("Cap the context").check()
    for typed, tokens, warns in (("2999800", "14,999", 1), ("3M", "15,000", 0), ("4000万", "200,000", 1)):
        await limit.fill(typed)
        await expect(cap).to_contain_text(f"0.5% is {tokens} tokens")
        await expect(page.locator(".cap.warn")).to_have_count(warns)
    await page.get_by_label("Remark").fill("x" * 1001)
    await button(page, "Save").click()
    await expect(page.get_by_label("Remark")).to_have_accessible_description(re.compile("at most 1000"))
    await expect(page.locator(".cap.warn")).to_have_count(0)
    await button(page, "Use the global limit").click()
    await expect(cap).to_contain_text("5,000 tokens")
    await page.keyboard.press("Escape")
    await button(page, "Discard").click()
    await expect(button(page, "Group settings")).to_be_focused()


async def test_a_budget_row_is_added_mended_and_obeyed(gateway, visit):
    page = await visit("settings?page=budgets")
    await button(page.get_by_role("region", name="More budgets"), "Add").click()
    await page.get_by_label("Unit").select_option("calls")
    await button(page, "More options").click()
    await page.get_by_label("Only these groups").press_sequentially("30\n31")
    await page.get_by_role("link", name="General").click()
    await expect(page.get_by_label("Store", exact=True)).to_be_disabled()
    await button(page, "Save").click()
    limit = page.get_by_label("Limit", exact=True)
    await expect(limit).to_be_focused()
    await expect(limit).to_have_accessible_description(re.compile("is not a number"))
    await limit.fill("2")
    await save(page)
    assert [await is_served(gateway, group) for group in (30, 31, 31, 32)] == [True, True, False, True]


async def test_a_stale_tab_does_not_undo_another(gateway, visit):
    first, second = await visit("settings"), await visit("settings")
    label = "Daily tokens per private chat"
    await second.get_by_label(label).fill("3M")
    await second.get_by_label("Daily tokens with no caller").fill("7M")
    await first.get_by_label(label).fill("2M")
    await save(first)
    await button(second, "Save").click()
    await button(second, "Load the newer values").click()
    await expect(second.get_by_label(label)).to_have_value("2M")
    await save(second)
    values = (await gateway.admin("settings"))["values"]
    assert (values["private_daily_token_limit"], values["unattributed_daily_token_limit"]) == (2e6, 7e6)


async def test_members_calls_and_exports_with_markup_kept_as_text(gateway, visit):
    for user in (7, 7, 7, 8):
        assert await is_served(gateway, 50, user, MARKUP)
    page = await visit("group?id=50")
    await expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    await expect(page.locator(".ranking .over")).to_have_count(1)
    await page.locator(".ranking .over button").press("Enter")
    await expect(page.locator(".calls td.excerpt")).to_have_text([MARKUP[:20]] * 3)
    await expect(page.locator("img")).to_have_count(0)
    await button(page.get_by_role("dialog"), "Tokens").click()
    await expect(page.locator("th.tokens")).to_have_attribute("aria-sort", "descending")
    await button(page.get_by_role("dialog"), "Export").click()
    async with page.expect_download() as started:
        await button(page, "JSON").click()
    calls = json.loads((await (await started.value).path()).read_bytes())
    assert [call["cost"] for call in calls] == ["0.0026"] * 3


async def test_every_view_fits_a_phone_in_chinese_and_dark(gateway, visit):
    assert await is_served(gateway, 60)
    page = await visit("today", locale="zh-CN", color_scheme="dark", viewport={"width": 360, "height": 740})
    await expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    views = {
        "today": "最近 24 小时每小时的 token",
        "history?range=dates": "群排行",
        "activity": "最近动态",
        "group?id=60": "本群设置",
    }
    views |= {"settings": "刷新时间", "settings?page=rates": "发送限速", "settings?page=general": "监听地址"}
    for view, text in views.items():
        await page.goto(f"{gateway.url}/#/{view}")
        await expect(page.get_by_text(text, exact=True)).to_be_visible()
        assert await page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), view
    await button(page, "English").click()
    await expect(page.get_by_label("Listen on")).to_be_disabled()


async def test_empty_then_two_thousand_groups_then_gone(visit):
    async with Gateway({}) as gateway:
        page = await visit("today", at=gateway)
        await button(page, "Skip").click()
        await expect(page.get_by_text("Once the gateway is set up")).to_be_visible()
        rows = [{"group_id": str(n), "remark": f"群 {n} 号"} for n in range(2000)]
        await gateway.post_admin("settings", {"set": {"groups": rows}})
        await expect(button(page, "Show more (1,970 left)")).to_be_visible()
        await page.get_by_label("Search").fill("群 1999")
        await expect(page.locator(".groups li")).to_have_count(1)
        await gateway.kill()
        await expect(page.get_by_role("alert")).to_contain_text("botweir is not answering")
        await expect(page.locator(".groups li")).to_have_count(1)
        async with page.expect_event("requestfailed", lambda request: "/api/usage" in request.url):
            pass
        await expect(page.locator("main > .stack > [role=alert]")).to_be_visible()
        await expect(page.get_by_role("alert")).to_have_count(1)


async def test_progress_and_a_failing_store_show_as_banners(gateway, visit):
    status = await gateway.admin("status") | {
        "store": {"kind": "redis", "healthy": False},
        "problems": [{"key": "store", "message": "Redis is not answering."}],
        "progress": [{"key": "import", "message": "Importing", "done": 250, "total": 1000}],
    }
    page = await visit("today")
    await page.route("**/api/status?*", lambda route: route.fulfill(json=status))
    await page.reload()
    await expect(page.locator(".banners .banner")).to_have_text(
        ["Redis is not answering.", "Importing250 / 1,000"]
    )
    await expect(page.locator("footer")).to_contain_text("Redis is unavailable")


async def test_a_first_request_that_hangs_or_fails_is_made_again(gateway, visit):
    page, asked, is_down = await visit("activity"), asyncio.Queue(), True
    await page.clock.install()
    await page.route(
        "**/api/settings?*", lambda route: asked.put_nowait(route) if is_down else route.continue_()
    )
    await page.goto(f"{gateway.url}/#/settings")
    await asked.get()
    await page.route("**/api/choices?*", lambda route: route.abort(), times=1)
    await page.clock.fast_forward(15_000)
    again = await asked.get()  # held too, so the message stays
    await expect(page.locator("[role=alert] .empty")).to_contain_text("botweir is not answering")
    is_down = False
    await again.continue_()
    await expect(page.get_by_label("Reset time")).to_be_visible()
    await expect(page.locator("#known-group option[value='50']")).to_be_attached()


async def test_a_sign_in_link_works_in_a_tab_that_shows_the_form(gateway, new_page):
    page = await new_page()
    await page.goto(gateway.url)
    await expect(page.get_by_label("Admin token")).to_be_visible()
    await page.goto(f"{gateway.url}/#token={ADMIN_TOKEN}")
    await expect(page.locator("footer")).to_be_visible()
    assert ADMIN_TOKEN not in page.url


async def test_what_is_typed_during_a_save_can_be_saved_next(gateway, visit):
    page, sent = await visit("settings?page=general"), asyncio.Queue()
    field = page.get_by_label("Keep call detail")
    await page.route(
        "**/api/settings?*",
        lambda route: sent.put_nowait(route) if route.request.method == "POST" else route.continue_(),
    )
    for first, second in (("50", "51"), ("52", "51")):
        await field.fill(first)
        await button(page, "Save").click()
        held = await sent.get()
        await field.fill(second)
        await held.continue_()
        await expect(page.get_by_text("Unsaved changes")).to_be_visible()
        await button(page, "Save").click()
        await (await sent.get()).continue_()
        await expect(page.get_by_text("Saved and in force")).to_be_visible()
        assert (await gateway.admin("settings"))["values"]["detail_hours"] == 51


async def test_a_fallback_model_can_be_typed_where_the_host_has_no_full_list(gateway, visit):
    choices = await gateway.admin("choices") | {"provider": [{"id": "main"}], "providers_complete": False}
    page = await visit("activity")
    await page.route("**/api/choices?*", lambda route: route.fulfill(json=choices))
    await page.goto(f"{gateway.url}/#/settings")
    await expect(page.locator("#known-provider option")).to_have_count(1)
    await page.get_by_label("Fallback provider").fill("unlisted")
    await save(page)
    assert (await gateway.admin("settings"))["values"]["over_limit_policy"][
        "fallback_provider_id"
    ] == "unlisted"
