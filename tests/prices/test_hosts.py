"""Prices in the real hosts, as an operator meets them."""

import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support import proxy
from tests.support.astrbot import BOTWEIR, PROBE, VERSIONS, Rig, environment
from tests.support.docs import ROOT
from tests.support.llm import Answer
from tests.support.nonebot import NoneBot
from tests.support.qq import until

BUDGET = {"scope": "global", "period": "month", "unit": "cost", "limit": "$0.01"}


def priced(calls):
    return [(call["price_source"], call["cost"]) for call in calls]


async def guess_then_correct(admin, configure, ask):
    """Each call is 900 tokens in and 100 out, which is guessed at 0.049 yuan; the limit is 0.07."""

    async def calls():
        return priced((await admin("calls", group_id="5"))["calls"])

    async def problems():
        return [problem["key"] for problem in (await admin("status"))["problems"]]

    async def becomes(expected):
        async def has_become():
            return await calls() == expected

        await until(has_become)

    await configure({"budgets": [BUDGET]})
    for _ in range(3):
        await ask()
    assert await calls() == [("guess", "0.049")] * 2
    assert any(key.startswith("guessed/") for key in await problems())

    rows = [{"model": "*", "per_call": "0.007"}]
    await configure({"budgets": [BUDGET], "prices": rows})
    await becomes([("row", "0.007")] * 2)
    await ask()
    await configure({"budgets": [BUDGET], "prices": rows, "currency": "USD"})
    await becomes([("row", "0.001")] * 3)
    assert not any(key.startswith("guessed/") for key in await problems())


async def test_in_the_gateway():
    async with proxy.running() as rig:
        rig.group = "5"
        await guess_then_correct(rig.gateway.admin, rig.gateway.configure, rig.status)

        rig.group = "6"
        await rig.gateway.configure({"prices": [{"model": "claude-haiku-4-5", "per_call": 1}]})
        for model in ("claude-haiku-4-5-20251001", "deepseek-r1:free", "qwen3:8b", "[特价]gemini-2.5-pro"):
            await rig.ask(model=model)
        await rig.ask("embeddings", model="text-embedding-3-small")
        lines = await rig.lines()
        assert [line["price_source"] for line in lines] == ["row", "free", "local", "table", "table"]
        assert [float(line["cost"]) > 0 for line in lines] == [True, False, False, True, True]
        assert {f"http://{line['seller']}/v1" for line in lines} == {rig.vendor.base_url}


async def test_the_gateway_prices_a_fallback_at_its_own_seller():
    async with proxy.running() as rig, type(rig.vendor)() as other:
        policy = {"action": "fallback_provider", "fallback_provider_id": "b", "fallback_token_limit": -1}
        provider = {"id": "b", "model": "cheap", "base_url": other.base_url}
        row = {"model": "cheap", "seller": other.base_url, "per_call": "0.001"}
        settings = {"daily_token_limit": 1, "over_limit_policy": policy, "providers": [provider]}
        await rig.gateway.configure(settings | {"prices": [row], "budgets": [BUDGET]})
        await rig.ask()
        await rig.ask()
        assert priced(await rig.lines()) == [("guess", "0.049"), ("row", "0.001")]


async def test_in_nonebot():
    async with NoneBot(plugins={"sample": Path(ROOT, "tests/nonebot/sample_plugin.py")}) as bot:
        bot.llm.script = lambda body: Answer()
        await guess_then_correct(bot.admin, bot.configure, lambda: bot.tell(5, 1, "hello"))


@pytest.mark.parametrize("version", VERSIONS)
async def test_in_astrbot_with_and_without_its_requirements(version, tmp_path):
    providers = {"main": {"model": "[特价]gpt-5-mini"}}
    prelude = f"import sys; sys.path.append({str(tmp_path)!r})"
    async with Rig(
        {BOTWEIR: None, PROBE: None}, version=version, providers=providers, prelude=prelude
    ) as rig:
        await guess_then_correct(
            rig.admin, lambda values: rig.configure(**values), lambda: rig.tell(5, 1, "hi")
        )
        assert "pip install" in (await rig.problems())["price-tables"]

        await rig.configure(budgets=[BUDGET | {"limit": 5}])
        await rig.tell(6, 1, "hi")
        assert priced(await rig.ledger(6)) == [("guess", "0.049")]
        await rig.stop()
        install = [find_uv_bin(), "pip", "install", "-q", "-p", environment(version), "--target", tmp_path]
        subprocess.run([*install, "-r", ROOT / "requirements.txt"], check=True)
        await rig.start()

        async def is_repriced():
            return priced(await rig.ledger(6)) == [("table", "0.002975")]

        await until(is_repriced)
        assert f"http://{(await rig.ledger(6))[0]['seller']}/v1" == rig.llm.base_url
        assert "price-tables" not in await rig.problems()
