"""From a fresh install, through the set-up, to a call that is counted in money."""

import re

import pytest
from playwright.async_api import expect

from tests.dashboard.test_in_astrbot import visit
from tests.support.astrbot import BOTWEIR, PROBE, Rig
from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.llm import MockLLM
from tests.support.nonebot import NoneBot
from tests.support.pages import button

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLUGIN = """
from nonebot import on_command
from openai import AsyncOpenAI

ask = on_command("ask")


@ask.handle()
async def answer():
    reply = await AsyncOpenAI().chat.completions.create(
        model="gpt-4o", messages=[{"role": "user", "content": "hello"}]
    )
    await ask.finish(reply.choices[0].message.content)
"""


async def ask(gateway, user=7):
    headers = {"X-Botweir-Group": "10", "X-Botweir-User": str(user), "Authorization": "Bearer bots-own"}
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hello"}]}
    url = f"{gateway.url}/key/{gateway.client_key}/v1/chat/completions"
    async with gateway.http.post(url, json=body, headers=headers) as answer:
        await answer.read()


async def start_guarding(page):
    await button(page, "Start guarding").click()
    month = page.get_by_role("region", name="This month")
    await expect(month).to_be_visible()
    return month


async def test_on_a_gateway_with_a_fallback_at_a_second_vendor(new_page):
    async with MockLLM() as first, MockLLM() as second:
        cheap = {"id": "cheap", "base_url": second.base_url, "model": "gpt-4o-mini", "api_key_env": "ITS_KEY"}
        async with Gateway({"providers": [cheap]}, llm=first.base_url, env={"ITS_KEY": "second"}) as gateway:
            page = await new_page()
            await page.goto(f"{gateway.url}/#token={ADMIN_TOKEN}")
            budget = page.get_by_label("Monthly budget")
            await budget.fill("lots")
            await page.get_by_label("Move them to a cheaper model").check()
            await button(page, "Start guarding").click()
            await expect(budget).to_have_accessible_description(re.compile("is not a number"))
            await budget.fill("¥5")
            await button(page, "Start guarding").click()
            await expect(page.get_by_label("Cheaper model", exact=True)).to_be_focused()
            await page.keyboard.type("cheap")
            await page.get_by_label("Type a model’s name").fill("gpt-4o")
            await expect(page.locator(".estimate bdi")).to_have_text(["gpt-4o", "gpt-4o-mini"])
            month = await start_guarding(page)

            values = (await gateway.admin("settings"))["values"]
            keys = ("monthly_budget", "context_cap", "daily_token_limit", "private_daily_token_limit")
            assert [values[key] for key in keys] == ["5", 16_000, -1, -1]
            await ask(gateway)
            await expect(month.locator(".stat").first).to_contain_text("¥0.02")
            for _ in range(250):  # a month's last day has the whole budget to share
                if not second.calls:
                    await ask(gateway)
            assert {call.headers["Authorization"] for call in first.calls} == {"Bearer bots-own"}
            assert [(c.model, c.headers["Authorization"]) for c in second.calls] == [
                ("gpt-4o-mini", "Bearer second")
            ]
            await expect(page.get_by_role("region", name="Being slowed")).to_contain_text("Fallback")


async def test_skipping_changes_nothing_and_is_remembered(new_page):
    async with Gateway() as gateway:
        page = await new_page("zh-CN", viewport={"width": 360, "height": 740})
        await page.goto(f"{gateway.url}/#token={ADMIN_TOKEN}")
        await page.get_by_label("每月预算").fill("200")
        await expect(page.get_by_label("只按金额限制")).to_be_checked()
        assert await page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
        await button(page, "跳过").click()
        await expect(page.get_by_text("今日 token")).to_be_visible()
        await page.reload()
        await expect(page.get_by_text("今日 token")).to_be_visible()
        assert not gateway.config.exists()


@pytest.mark.parametrize(
    ("machine", "is_kept", "zone"),
    [("UTC", True, "Asia/Shanghai"), ("UTC", False, "UTC"), ("Europe/Berlin", True, "Europe/Berlin")],
)
async def test_a_bot_on_utc_is_offered_the_readers_time_zone(new_page, machine, is_kept, zone):
    async with MockLLM() as llm, Gateway({"timezone": ""}, llm=llm.base_url, env={"TZ": machine}) as gateway:
        await ask(gateway)
        page = await new_page(timezone_id="Asia/Shanghai")
        await page.goto(f"{gateway.url}/#token={ADMIN_TOKEN}")
        await page.get_by_label("Monthly budget").fill("200")
        if not is_kept:
            await page.get_by_label("in my time zone, Asia/Shanghai").uncheck()
        month = await start_guarding(page)
        assert (await gateway.admin("status"))["timezone"] == zone
        await expect(month.locator(".stat").first).to_contain_text("¥0.02")


async def test_in_nonebot(new_page):
    async with NoneBot(plugins={"asking": PLUGIN}) as bot:
        page = await new_page()
        await page.goto(f"{bot.dashboard}#token={ADMIN_TOKEN}")
        await page.get_by_label("Monthly budget").fill("30")
        await page.get_by_label("Currency").select_option("USD")
        await page.get_by_label("Let money be the only limit").uncheck()
        month = await start_guarding(page)
        assert await bot.tell(1001, 7, "/ask") == ["ok"]
        await expect(month.locator(".stat").first).to_contain_text("$0.003")
        assert (await bot.admin("settings"))["values"]["daily_token_limit"] == 1_000_000


async def test_in_astrbot_and_then_a_mistake_in_its_own_form(new_page):
    async with Rig({BOTWEIR: None, PROBE: None}) as rig:
        frame = await visit(rig, page := await new_page())
        await frame.get_by_label("Monthly budget").fill("200")
        await expect(frame.locator(".estimate li")).to_have_count(2)
        await frame.get_by_label("Move them to a cheaper model").check()
        await frame.get_by_label("Cheaper model", exact=True).select_option("cheap")
        month = await start_guarding(frame)
        assert await rig.tell(1001, 7, "hello") == ["ok"]
        await expect(month.locator(".stat strong").first).not_to_have_text("¥0.00")

        new_row = {"__template_key": "budget", "scope": "group", "unit": "calls", "limit": ""}
        await rig.configure(user_daily_token_limit="lots", budgets=[new_row], detail_hours=72)
        await page.reload()
        await frame.get_by_role("link", name="Settings").click()
        member = frame.get_by_label("Daily tokens per member")
        await expect(member).to_have_accessible_description(re.compile("'lots' is not a number"))
        await member.fill("-1")  # as it is in force
        await button(frame, "Save").click()
        await expect(frame.get_by_text("Unsaved changes")).to_have_count(0)
        await frame.get_by_role("link", name="Budgets and prices").click()
        limit = frame.get_by_label("Limit", exact=True)
        await expect(limit).to_have_attribute("aria-invalid", "true")
        await limit.fill("1")
        await button(frame, "Save").click()
        await expect(frame.get_by_text("Saved and in force")).to_be_visible()
        await expect(frame.get_by_text("The settings have a mistake")).to_have_count(0)
        assert "ok" not in await rig.tell(1001, 7, "again")
        await frame.get_by_role("link", name="General").click()
        await expect(frame.get_by_label("Keep call detail")).to_have_value("72")
        await frame.get_by_role("link", name="Rate limits").click()
        await expect(frame.get_by_role("heading", name="Flood limit")).to_be_visible()
        await expect(frame.get_by_role("heading", name="HTTP limit")).to_have_count(0)
