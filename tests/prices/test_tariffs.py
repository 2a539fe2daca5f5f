"""What a call costs, and where that price comes from."""

from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from botweir import Usage
from botweir.budget.meters import NANO, Call
from botweir.budget.periods import Calendar
from botweir.budget.prices.tariffs import Prices
from botweir.settings.parse import SettingsError, dump, parse
from tests.support.docs import examples

MILLION = Usage(10**6)
ALIBABA, OPENAI = "https://dashscope.aliyuncs.com/compatible-mode/v1", "api.openai.com"


def beijing(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Asia/Shanghai")).timestamp() * 1000)


SUNDAY, MONDAY = beijing("2026-11-01 10:00"), beijing("2026-11-02 10:00")


def tariff(model, seller="", known=None, **values):
    return Prices(parse(values), Calendar("Asia/Shanghai", "00:00"), known).of(model, seller)


def cost(model, seller="", usage=MILLION, at=SUNDAY, **values):
    nanos, source = tariff(model, seller, **values).cost(usage, at)
    return Decimal(nanos) / NANO, source.partition(":")[0]


def test_a_model_has_a_price_in_yuan_with_nothing_typed():
    dollars, source = cost("gpt-5-mini", currency="USD")
    assert dollars > 0 and source == "table"
    assert cost("gpt-5-mini")[0] == 7 * dollars
    assert cost("gpt-5-mini", usd_rate="7.3")[0] == Decimal("7.3") * dollars


def test_the_price_is_the_sellers():
    assert 0 < 2 * cost("qwen-plus", ALIBABA)[0] < cost("qwen-plus", "dashscope-intl.aliyuncs.com")[0]
    assert cost("text-embedding-3-small", OPENAI)[1] == "table"
    assert cost("deepseek/deepseek-r1:free", "openrouter.ai") == (0, "free")


@pytest.mark.parametrize(
    "name", ["[特价]{}", "假流式/{}", "Pro/google/{}", "【按量】{}-thinking-128", "{}-20250617"]
)
def test_a_relay_charges_what_the_maker_does(name):
    assert cost(name.format("gemini-2.5-pro"), "127.0.0.1:3000") == cost("gemini-2.5-pro")


def test_what_a_maker_gives_away_is_not_free_elsewhere():
    assert cost("glm-4.7-flash", "open.bigmodel.cn")[0] == 0 < cost("glm-4.7-flash", "relay.example")[0]


def test_peak_hours_are_on_weekdays_only():
    sunday, monday = (cost("deepseek-flash", "api.deepseek.com", at=at)[0] for at in (SUNDAY, MONDAY))
    assert monday == 2 * sunday


@pytest.mark.parametrize(
    ("model", "seller", "is_free"),
    [
        ("qwen3-32b", "http://192.168.1.5:11434/v1", True),
        ("qwen3-14b", "http://localhost:1234", True),
        ("Qwen3-8B-Q4_K_M.gguf", "[::1]:8080", True),
        ("deepseek-r1:14b", "", True),
        ("qwen3-32b", "127.0.0.1:8080", False),
        ("deepseek-r1:14b", "relay.example", False),
        ("qwen3-32b", "relay.example:1234", False),
    ],
)
def test_local_servers_are_free_and_relays_are_not(model, seller, is_free):
    assert (cost(model, seller)[0] == 0) == is_free


def test_a_row_wins_then_the_vendors_figure_then_the_table():
    reported, row = Usage(10**6, nanodollars=3 * NANO), {"model": "gpt-5", "input": 1, "output": 1}
    assert cost("gpt-5", usage=reported, prices=[row]) == (1, "row")
    assert cost("gpt-5", usage=reported) == cost("mystery", usage=reported) == (21, "vendor")


def test_what_nobody_prices_is_a_high_guess():
    assert cost("mystery") == cost("gpt-5-mini", known=[]) == (35, "guess")
    tokens_only = [{"model": "*", "input": 1, "output": 1}]
    assert cost("painter", usage=Usage(pictures=1), prices=tokens_only) == (Decimal("1.4"), "guess")


def test_the_closest_row_is_taken():
    names = ["*", "claude-*", "claude-haiku-4-5", "claude-haiku-4-5-2026*"]
    rows = [{"model": name, "input": number, "output": 0} for number, name in enumerate(names)]
    rows.append({"model": "claude-haiku-4-5", "seller": "https://Relay.example/v1", "input": 4, "output": 0})
    called = ["gpt-5", "claude-opus-5", "anthropic/Claude-Haiku-4-5-20251001", "claude-haiku-4-5-20260101"]
    assert [cost(name, prices=rows)[0] for name in called] == [0, 1, 2, 3]
    assert cost("claude-haiku-4-5", "relay.example", prices=rows)[0] == 4


ROWS = [
    {"model": "m", "input": 5, "cached": 1, "cache_write": 7, "output": 2, "per_call": "0.01"},
    {"model": "m", "above": "32k", "input": 3, "output": 6},
    {"model": "m", "hours": "09:00-12:00", "days": ["mon"], "input": 10, "output": 8},
    {"model": "media", "per_picture": "0.2", "characters": 50, "per_minute": "0.06"},
    {"model": "gpt-5", "hours": "09:00-12:00", "days": ["mon"], "per_call": 1},
]


def test_rows_for_calls_lengths_hours_and_media():
    def of(model, usage, at=SUNDAY):
        return float(cost(model, usage=usage, at=at, prices=ROWS)[0])

    assert of("m", Usage(32_000)) == 0.17
    assert of("m", Usage(30_000, 10_000)) == 0.12
    assert of("m", Usage(1000), MONDAY) == 0.01
    assert of("media", Usage(pictures=2, characters=1000, seconds=30)) == 0.48
    assert [cost("gpt-5", at=at, prices=ROWS)[1] for at in (MONDAY, SUNDAY)] == ["row", "table"]


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["m", "media", "gpt-5", "claude-sonnet-4-5", "gemini-2.5-flash-image", "mystery"]),
    st.sampled_from([SUNDAY, MONDAY]),
    st.lists(st.integers(0, 60_000), min_size=9, max_size=9),
    st.integers(0, 3),
)
def test_no_call_costs_more_than_its_hold(model, at, counts, pictures):
    plain, written, hour, image, cached, output, drawn, spare, characters = counts
    usage = Usage(plain + written + hour + image, cached, output + drawn, written + hour, hour, image)
    usage = usage._replace(image_output=drawn, pictures=pictures, characters=characters)
    most = Usage(usage.input + cached + spare, 0, usage.output, pictures=pictures, characters=characters)
    found = tariff(model, prices=ROWS)
    assert found.cost(usage, at)[0] <= found.ceiling(most, at)


def test_holds_follow_a_vendor_that_charges_more_than_the_table():
    found, usage = tariff("gpt-5-mini"), Usage(1000, 0, 100, nanodollars=NANO)
    call = found.priced(Call("c", SUNDAY, SUNDAY, "g", "u", "gpt-5-mini", "chat", 1000, 0, 100, None), usage)
    assert found.ceiling(Usage(1000, 0, 100), SUNDAY) >= call.cost == 7 * NANO


@pytest.mark.parametrize("typed", ["$2.50", "＄２．５", "2.5 USD", "2.5美元", "¥18", "18元", "RMB 18", 18])
def test_dollars_are_converted_once(typed):
    budget, row = {"scope": "global", "unit": "cost", "limit": typed}, {"model": "m", "per_call": typed}
    read = parse(dump(parse({"budgets": [budget], "prices": [row], "usd_rate": 7.2})))
    assert read.budgets[0].limit == read.prices[0].per_call == 18


@pytest.mark.parametrize(
    ("values", "row", "reason"),
    [
        ({}, {"per_call": "€2"}, "not in CNY"),
        ({"currency": "USD"}, {"per_call": "2元"}, "not in USD"),
        ({"currency": "points"}, {"per_call": "$2"}, "set usd_rate"),
        ({}, {}, "give input and output"),
        ({}, {"input": 1}, "both input and output"),
    ],
)
def test_a_price_that_is_unclear_is_refused(values, row, reason):
    with pytest.raises(SettingsError, match=reason):
        parse({"prices": [{"model": "m", **row}], **values})


def test_the_manuals_rows():
    settings = YAML(typ="safe").load(examples("docs/prices.md", "yaml")[-1])
    assert cost("deepseek-flash", at=MONDAY, **settings) == (2, "row")


@pytest.mark.parametrize("seller", ["127.0.0.1:5001", "localhost:1234", "relay.example:11434"])
def test_a_closed_model_is_not_free_on_a_local_servers_port(seller):
    assert cost("[特价]claude-opus-4-6", seller) == cost("claude-opus-4-6")
    assert cost("gpt-oss:20b", "127.0.0.1:11434") == (0, "local")


def test_the_paid_version_of_a_free_model_is_not_free():
    seller = "api.siliconflow.cn"
    assert cost("Qwen/Qwen3.5-4B", seller)[0] == 0 < cost("Pro/Qwen/Qwen3.5-4B", seller)[0]


def test_a_dearer_variant_does_not_get_its_namesakes_price():
    assert cost("claude-opus-4-6-fast", "relay.example")[1] == "guess"
    assert cost("grok-4-fast", "relay.example")[1] == "table"
    plain, thinking = (
        cost(name, ALIBABA, Usage(0, 0, 10**6))[0]
        for name in ("qwen3-235b-a22b", "qwen3-235b-a22b-thinking-2507")
    )
    assert thinking > 2 * plain


@pytest.mark.parametrize("model", ["text-embedding-v9", "Pro/BAAI/bge-m9", "Qwen/Qwen9-Reranker-8B"])
def test_an_embedding_model_is_guessed_at_what_such_models_cost(model):
    assert cost(model) == (Decimal("1.4"), "guess")


def test_volcengines_spellings_and_other_dates_are_known():
    ark = "ark.cn-beijing.volces.com"
    assert cost("deepseek-v3-2-251201", ark) == cost("deepseek-v3.2", ark)
    for name in ("doubao-seed-2-0-lite-260215", "doubao-seed-1-6-250615", "doubao-seed-1-6"):
        assert cost(name, ark)[1] == "table"
