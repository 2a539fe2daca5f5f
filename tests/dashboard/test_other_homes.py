"""The page in Chromium inside NoneBot, on Redis, and behind an HTTPS proxy."""

import json
import ssl
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.llm import MockLLM
from tests.support.nonebot import NoneBot
from tests.support.pages import button, is_served, signed_in
from tests.support.programs import certificate, free_port
from tests.support.redis import RedisServer

pytestmark = pytest.mark.asyncio(loop_scope="module")

SETTINGS = {"daily_token_limit": 1000, "http_limit": {"capacity": 1000}}


async def grant_and_export(page, group):
    """From Today, for a group that is stopped. Returns its activity as exported."""
    await page.get_by_label("Show").select_option("stopped")
    await page.locator(".groups a", has_text=group).click()
    await button(page, "Adjust").click()
    await page.get_by_label("Extra allowance").fill("5k")
    await expect(page.get_by_text("Calls will pass").first).to_be_visible()
    await button(page, "Grant").click()
    activity = page.get_by_role("region", name="Recent activity")
    await expect(activity.locator("li", has_text="Stopped by")).to_contain_text("ended")
    await button(activity, "Export").click()
    async with page.expect_download() as started:
        await button(page, "JSON").click()
    return json.loads((await (await started.value).path()).read_bytes())


async def test_inside_nonebot(new_page):
    plugins = {"sample": Path(__file__).parents[1] / "nonebot" / "sample_plugin.py"}
    async with NoneBot(SETTINGS | {"block_message": "spent"}, plugins=plugins) as bot:
        assert [await bot.tell(31, user, "hello") for user in (7, 8)] == [["ok"], ["spent"]]
        page = await signed_in(await new_page(), bot.dashboard)
        granted, stop = await grant_and_export(page, "group31")
        assert (granted["kind"], stop["user_id"], stop["ended"]) == ("grant", "8", True)
        assert await bot.tell(31, 8, "again") == ["ok"]
        await button(page, "Sign out").click()
        await page.reload()
        await expect(page.get_by_label("Admin token")).to_be_visible()


async def test_on_redis_one_page_shows_and_steers_every_node(new_page):
    with RedisServer() as redis:
        settings = SETTINGS | {"store": redis.url}
        async with (
            MockLLM() as llm,
            Gateway(settings, llm=llm.base_url) as shown,
            Gateway(settings, llm=llm.base_url) as other,
        ):
            assert [await is_served(other, 32) for _ in range(2)] == [True, False]
            page = await signed_in(await new_page(), f"{shown.url}/")
            await expect(page.locator("footer")).to_contain_text("Redis is healthy")
            assert {note["kind"] for note in await grant_and_export(page, "32")} == {"grant", "spent"}
            assert await is_served(other, 32)
            await expect(page.locator(".budgets")).to_contain_text("2,000 / 6,000")
            redis.kill()
            await expect(page.locator("footer")).to_contain_text("Redis is unavailable")
            await expect(page.locator(".banners")).to_contain_text("Redis")
            await expect(page.locator(".budgets")).to_contain_text("2,000 / 6,000")


@asynccontextmanager
async def https_proxy(target, folder):
    """As nginx does by default, it puts its target in Host. The page is below a path of its own."""
    tls, port = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), free_port()
    tls.load_cert_chain(certificate(folder))

    async def forward(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        url = target + request.path_qs.removeprefix("/weir")
        try:
            async with http.request(
                request.method, url, headers=headers, data=await request.read()
            ) as answer:
                return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())
        except aiohttp.ClientError:
            return web.Response(status=502, text="<h1>Bad Gateway</h1>")

    app = web.Application()
    app.router.add_route("*", "/weir/{rest:.*}", forward)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    async with aiohttp.ClientSession(auto_decompress=False, cookie_jar=aiohttp.DummyCookieJar()) as http:
        try:
            await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
            yield f"https://127.0.0.1:{port}/weir/"
        finally:
            await runner.cleanup()


async def test_behind_an_https_proxy(new_page, tmp_path):
    async with (
        MockLLM() as llm,
        Gateway(SETTINGS, llm=llm.base_url) as gateway,
        https_proxy(gateway.url, tmp_path) as address,
    ):
        assert [await is_served(gateway, 33) for _ in range(2)] == [True, False]
        page = await new_page(ignore_https_errors=True)
        await page.goto(address)
        await page.get_by_label("Admin token").press_sequentially(f"{ADMIN_TOKEN}\n")
        assert len(await grant_and_export(page, "33")) == 2
        [cookie] = await page.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["path"]) == (True, True, "/weir")
        assert await is_served(gateway, 33)
        await gateway.kill()
        await expect(page.get_by_role("alert")).to_contain_text("error 502")
