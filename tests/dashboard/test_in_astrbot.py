"""The page in Chromium, inside the sandboxed frame of real AstrBot's WebUI."""

import json
import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.astrbot import BOTWEIR, NEWEST, OLDEST, PLUGIN, PROBE, USERNAME, Rig

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAGE_ROUTES = {OLDEST: "plugin-page", NEWEST: "plugin-view"}
# The WebUI would have AstrBot look these up on the internet.
OUTWARD = re.compile(r"/api/.*(update|market|release|announce|notice)")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=[NEWEST, OLDEST])
async def rig(request, browser):
    async with Rig({BOTWEIR: None, PROBE: None}, version=request.param) as rig:
        await rig.admin("welcome", {"language": "en"})
        yield rig


async def visit(rig, page, locale="en-US", theme="light"):
    kept = {"token": await rig.login(), "user": USERNAME, "astrbot-locale": locale, "themeMode": theme}
    await page.add_init_script(f"if (top === self) Object.assign(localStorage, {json.dumps(kept)})")
    await page.route(OUTWARD, lambda route: route.abort())
    await page.goto(f"{rig.url}/#/{PAGE_ROUTES[rig.version]}/{PLUGIN}/dashboard")
    return page.frame_locator("iframe")


async def test_a_limit_set_on_the_page_binds_the_bot(rig, new_page):
    assert await rig.tell(1001, 7, "hello") == ["ok"]
    page = await new_page()
    frame = await visit(rig, page)
    await expect(frame.locator(".groups li")).to_contain_text("1,000 / 1M")
    await frame.get_by_role("link", name="Settings").click()
    limit = frame.get_by_label("Daily tokens per group")
    await limit.fill("lots")
    await limit.press("Enter")
    await expect(limit).to_have_accessible_description(re.compile("'lots' is not a number"))
    await limit.fill("1k")
    # It is a text box until the providers have loaded.
    await frame.get_by_label("Fallback provider").and_(frame.locator("select")).select_option("cheap")
    await frame.get_by_role("button", name="Save").click()
    await expect(frame.get_by_text("Saved and in force")).to_be_visible()

    assert "ok" not in await rig.tell(1001, 7, "again")
    assert rig.llm.billed() == 1000
    form = json.loads((rig.data / "config" / f"{PLUGIN}_config.json").read_bytes())
    assert form["over_limit_policy"]["fallback_provider_id"] == "cheap"
    await frame.get_by_role("link", name="Activity").click()
    await expect(frame.locator(".notes")).to_contain_text("Stopped by the group's daily limit")
    await expect(frame.locator(".stats")).not_to_contain_text("HTTP limit")  # AstrBot gives it no say
    await frame.get_by_label("Search").fill("no such words")
    await expect(frame.get_by_text("Nothing matches")).to_be_visible()


async def test_it_follows_the_host_and_exports_through_the_bridge(rig, new_page):
    assert await rig.tell(1002, 7, "你好") == ["ok"]
    page = await new_page()
    frame = await visit(rig, page, "zh-CN", "dark")
    await expect(frame.locator("figure")).to_be_visible()  # it pushes the groups down
    await frame.locator(".groups a", has_text="1002").click()
    await expect(frame.locator("html")).to_have_attribute("data-theme", "dark")
    await frame.locator(".ranking button").click()
    await frame.get_by_role("dialog").get_by_role("button", name="导出").click()
    async with page.expect_download() as started:
        await frame.get_by_role("button", name="CSV").click()
    download = await started.value
    assert download.suggested_filename.startswith("botweir-calls-")
    content = (await download.path()).read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    assert "你好" in content.decode()
