"""The dashboard, the admin API and the per-IP limit on NoneBot's own server."""

import aiohttp
import pytest
from playwright.async_api import async_playwright, expect

from botweir.admin.site.server import MOST_BODY_BYTES
from botweir.rate.http import REFUSAL_BODY
from tests.support.gateway import ADMIN_TOKEN
from tests.support.nonebot import TOKEN
from tests.support.programs import launch_chromium
from tests.support.qq import MockQQ, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def status(bot, path, method="GET", **options):
    async with bot.http.request(method, bot.url + path, allow_redirects=False, **options) as response:
        return response.status


async def test_the_api_needs_the_token_and_a_body_of_bounded_size(bot):
    assert await status(bot, "/botweir/api/usage") == 401
    assert await status(bot, "/botweir/sign-in", "POST", data=b" " * (MOST_BODY_BYTES + 1)) == 413
    assert await status(bot, "/botweirdo") == 404
    assert (await bot.admin("status"))["host"] == "nonebot"
    assert bot.dashboard in bot.log()
    assert ADMIN_TOKEN not in bot.log()


async def test_an_open_dashboard_does_not_fill_the_log(bot):
    await bot.admin("month")
    assert await status(bot, "/botweir/api/advice") == 401
    await until(lambda: "/botweir/api/advice" in bot.log())
    assert "/botweir/api/month" not in bot.log()


async def test_pickers_offer_what_the_bot_has(bot):
    bot.qq.groups = [{"group_id": 77, "group_name": "Quiet"}]
    await bot.tell(1, 1, "hello")
    choices = await bot.admin("choices")
    assert {"id": "bp", "label": "sample", "aliases": ["best", "最佳"]} in choices["command"]
    assert {"id": "fortune", "label": "sample", "aliases": ["运势"]} in choices["command"]
    assert {group["id"]: group["label"] for group in choices["group"]} == {"1": "group1", "77": "Quiet"}
    assert [model["id"] for model in choices["provider"]] == ["main"]


async def test_a_saved_limit_is_obeyed_and_comments_stay(bot):
    await bot.configure("# mine\nblock_message: spent\n")
    await bot.post_admin("group", {"group_id": "2", "set": {"daily_token_limit": 1000}})
    assert [await bot.tell(2, 1, "hello") for _ in range(2)] == [["ok"], ["spent"]]
    assert bot.config.read_text("utf-8").startswith("# mine\n")


async def test_the_dashboard_in_a_browser(bot, tmp_path):
    await bot.tell(3, 1, "hello")
    await bot.post_admin("welcome", {})
    async with async_playwright() as playwright:
        browser = await launch_chromium(playwright)
        page = await browser.new_page(locale="en-US")
        await page.goto(f"{bot.url}/botweir#token={ADMIN_TOKEN}")
        await expect(page.get_by_text("group3").first).to_be_visible(timeout=60_000)
        assert page.url.startswith(bot.dashboard)
        await page.screenshot(path=tmp_path / "today.png")
        await browser.close()


async def test_the_limit_spares_the_bot_and_admins(bot):
    await bot.configure({"http_limit": {"capacity": 2, "refill": 1}})
    forged = [{"X-Forwarded-For": f"192.0.2.{number}"} for number in range(3)]
    assert [await status(bot, "/hello", headers=headers) for headers in forged] == [200, 200, 429]
    async with bot.http.get(bot.dashboard) as response:
        assert (response.status, await response.read()) == (429, REFUSAL_BODY)
        assert int(response.headers["Retry-After"]) > 0
    assert await status(bot, "/assets/logo") == 200
    assert await bot.admin("usage")
    async with MockQQ(20000) as other:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
            await other.dial(bot.ws_url, "a guess")
        await other.dial(bot.ws_url, TOKEN)


async def test_clients_of_a_trusted_proxy_have_their_own_buckets(bot):
    await bot.configure({"http_limit": {"capacity": 1, "refill": 1, "trusted_proxies": ["127.0.0.1"]}})
    clients = [{"X-Forwarded-For": f"192.0.2.{number}"} for number in (1, 2, 1)]
    assert [await status(bot, "/hello", headers=headers) for headers in clients] == [200, 200, 429]
