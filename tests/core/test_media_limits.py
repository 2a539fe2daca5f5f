"""A call that reports no tokens still runs into the daily limits."""

import pytest

from botweir import Caller, Refused, Usage, Weir
from botweir.admin.quota.command import quota
from botweir.llm.request import Request
from tests.support.weirs import spend


async def drawn(weir, caller):
    for count in range(150):
        try:
            async with weir.meter_request(caller, Request("painter", purpose="image"), False) as call:
                call.report(Usage(pictures=1))
        except Refused as refused:
            assert "calls" in refused.text.en
            return count
    return None


@pytest.mark.parametrize(
    ("settings", "pictures"),
    [
        ({}, 100),
        ({"user_daily_token_limit": 25_000}, 3),
        ({"daily_token_limit": -1}, None),
        ({"budgets": [{"scope": "group", "unit": "calls", "limit": 120, "purposes": ["image"]}]}, 120),
        ({"budgets": [{"scope": "group", "limit": "1M", "purposes": ["image"]}]}, 100),
    ],
)
async def test_pictures_are_bounded_and_talk_goes_on(tmp_path, settings, pictures):
    async with Weir(settings, tmp_path) as weir:
        assert await drawn(weir, Caller(1, 7)) == pictures
        await spend(weir, Caller(1, 7))
        assert await drawn(weir, Caller(2, 7)) == pictures


async def test_the_stop_is_explained_until_it_is_lifted(tmp_path):
    async with Weir({"language": "en"}, tmp_path) as weir:
        await drawn(weir, Caller(1, 7))
        assert "pictures and sound: 100/100 calls today. Until" in await quota(
            weir, Caller(1, 9, is_admin=True), "why group=1"
        )
        weir.configure({"language": "en", "daily_token_limit": "2M"})
        assert "That has ended" in await quota(weir, Caller(1, 9, is_admin=True), "why group=1")


async def test_a_typed_price_for_cache_writes_is_more_for_an_hour(tmp_path):
    prices = [{"model": "m", "input": 4, "output": 20, "cache_write": 5}]
    async with Weir({"prices": prices}, tmp_path) as weir:
        written = Usage(10**6, cache_write=10**6)
        tariff = weir.rules.prices.of("m")
        assert tariff.cost(written, 0)[0] == 5 * 10**9
        assert tariff.cost(written._replace(cache_write_hour=10**6), 0)[0] == 8 * 10**9
