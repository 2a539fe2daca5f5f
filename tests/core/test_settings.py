import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from botweir.settings import typed
from botweir.settings.describe import describe
from botweir.settings.last_good import without_mistakes
from botweir.settings.parse import SettingsError, dump, parse

seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("10M", 10**7),
        ("1,000,000", 10**6),
        ("1，000，000", 10**6),
        ("1 000 000", 10**6),
        ("1_000", 1000),
        ("50万", 500_000),
        ("50w", 500_000),
        ("1.5k", 1500),
        ("1.500k", 1500),
        ("２千万", 2 * 10**7),
        ("1e6", 10**6),
        (1e6, 10**6),
        (" 20000\u200b ", 20_000),
        ("－1", -1),
        ("100k tokens", 100_000),
    ],
)
def test_amounts_are_read_as_meant(written, meant):
    assert parse({"daily_token_limit": written}).daily_token_limit == meant


@pytest.mark.parametrize(
    "written",
    ["", None, "lots", "1,5M", "1.000", "1.5", True, -2, "1e99", "10 M M", [1], float("nan"), "1,00"],
)
def test_an_unreadable_limit_names_its_key(written):
    with pytest.raises(SettingsError, match=r"^daily_token_limit: "):
        parse({"daily_token_limit": written})


@pytest.mark.parametrize(
    ("written", "meant"),
    [("04：30", "04:30"), ("4:30", "04:30"), ("04:30:00", "04:30"), ("24:00", "00:00"), ("4点", "04:00"),
     ("4点30分", "04:30"), ("4:30 PM", "16:30"), ("12am", "00:00")],
)  # fmt: skip
def test_times_are_read_as_meant(written, meant):
    assert parse({"refresh_time": written}).refresh_time == meant


@pytest.mark.parametrize("written", [270, "4", "4.30", "25:00", "4:60", "4:", "13pm", "", "04:30:15"])
def test_an_unreadable_time_names_its_key(written):
    with pytest.raises(SettingsError, match=r"^refresh_time: "):
        parse({"refresh_time": written})


@pytest.mark.parametrize(
    "written", ["10001，10002", ["10001, 10002"], [10001, "10002"], "10001 10002", "10001、10002;"]
)
def test_lists_of_ids(written):
    assert parse({"limited_groups": written}).limited_groups == ("10001", "10002")


def test_openids_keep_their_case():
    openid = "A1b2C3d4" * 4
    assert parse({"limited_groups": openid}).limited_groups == (openid,)


def test_rows_as_astrbot_saves_them():
    row = {"__template_key": "group", "group_id": 900001, "remark": "", "daily_token_limit": " "}
    command = {"name": "bp", "capacity": "3", "refill_period": 0.5, "unit": "MINUTE", "scope": "USER"}
    read = parse({"groups": [row], "commands": [command], "timezone": "asia/shanghai"})
    assert (read.groups[0].group_id, read.groups[0].daily_token_limit) == ("900001", None)
    assert (read.commands[0].period_ns, read.commands[0].scope) == (30 * 10**9, "user")
    assert read.timezone == "Asia/Shanghai"


@pytest.mark.parametrize(
    ("raw", "says"),
    [
        (
            {"timezone": "Asia/Shanghi"},
            "timezone: 'Asia/Shanghi' is not a time zone; use a name such as Asia/Shanghai",
        ),
        ({"block_message": "{usde}"}, "block_message: '{usde}' is not a variable"),
        ({"daily_tokens_limit": 1}, "did you mean daily_token_limit?"),
        ({"action": "stop_llm"}, "did you mean over_limit_policy.action?"),
        ({"limited_groups": ["水群"]}, "limited_groups: '水群' is not a group or user id"),
        ({"limited_groups": [1.23457e11]}, "limited_groups: "),
        ({"qq_platform_names": []}, "qq_platform_names: name at least one"),
        ({"enabled": None}, "enabled: an empty value"),
        ({"groups": [{"group_id": 1}, {"group_id": "1"}]}, "groups[1].group_id: group '1' has two rows"),
        ({"budgets": [{"scope": "group", "limit": 1.5}]}, "budgets[0].limit: '1.5' is not a whole number"),
        ({"budgets": [{"limit": 1}]}, "budgets[0].scope: is required"),
        ({"event_limit": {"rate": 0}}, "event_limit.rate: must be above 0"),
        ({"http_limit": {"trusted_proxies": ["10.0.0/33"]}}, "http_limit.trusted_proxies: "),
        (["a list"], "settings: must be a set of keys"),
    ],
)
def test_mistakes_name_their_cause(raw, says):
    with pytest.raises(SettingsError) as caught:
        parse(raw)
    assert says in caught.value.text.en
    assert caught.value.text.zh != caught.value.text.en


def test_a_store_password_is_not_quoted_back():
    with pytest.raises(SettingsError) as caught:
        parse({"store": "http://:hunter2@host"})
    assert "hunter2" not in str(caught.value)


def test_money_is_exact_and_survives_a_dump():
    read = parse({"prices": [{"model": "m", "input": 0.1, "output": "¥3"}], "usd_rate": "7.20"})
    assert (read.prices[0].input, read.usd_rate) == (Decimal("0.1"), Decimal("7.2"))
    assert parse(json.loads(json.dumps(dump(read)))) == read


@seeded
@given(
    st.text(alphabet="0123456789０９.,，_ '-−+ekmw万千亿:：点分ap¥\u200b\u00b2\u0663", max_size=12)
    | st.text()
)
def test_typed_values_are_read_or_refused(written):
    for read in (typed.number, typed.whole, typed.time_of_day, typed.chat_ids, typed.switch):
        try:
            value = read(written)
        except typed.Unreadable:
            continue
        assert (
            read(
                list(value)
                if isinstance(value, tuple)
                else f"{value:f}"
                if isinstance(value, Decimal)
                else value
            )
            == value
        )


def _paths(fields, prefix=()):
    for field in fields:
        yield (*prefix, field.key)
        yield from _paths(field.fields, (*prefix, field.key, *([0] if field.kind == "rows" else [])))


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
junk = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(scalars, inner, max_size=2)
)


@seeded
@given(st.sampled_from(list(_paths(describe()))), junk)
def test_any_value_under_any_key_gives_settings_or_a_named_mistake(path, value):
    for part in reversed(path):
        value = [value] if part == 0 else {part: value}
    try:
        read = parse(value)
    except SettingsError as error:
        read, message = without_mistakes(value), error.text.en
        assert path[0] in message
    assert parse(dump(read)) == read


def test_a_pattern_in_a_budgets_models_is_refused():
    with pytest.raises(SettingsError, match=r"^budgets\[0\].models: 'deepseek-\*' would match no model"):
        parse({"budgets": [{"scope": "global", "limit": 5, "models": ["deepseek-*"]}]})


@pytest.mark.parametrize(
    "row", [{"limit": "200元"}, {"limit": "￥200", "unit": "calls"}, {"limit": "1M tokens", "unit": "cost"}]
)
def test_a_limit_in_another_unit_than_its_budget_is_refused(row):
    with pytest.raises(SettingsError, match=r"^budgets\[0\].limit: .* sum of money"):
        parse({"budgets": [{"scope": "global", **row}]})


def test_an_offset_is_not_answered_with_another_offset():
    with pytest.raises(SettingsError, match="such as Asia/Shanghai"):
        parse({"timezone": "GMT+8"})


@pytest.mark.parametrize(
    "settings",
    [
        {"limited_groups": "all"},
        {"budgets": [{"scope": "group", "limit": 5, "groups": ["ALL"]}]},
        {"qq_platform_names": ["QQ", "NapCat"]},
        {"prices": [{"model": "a", "input": 0, "output": 0}, {"model": "A", "input": 9, "output": 9}]},
    ],
)
def test_a_slip_that_would_lift_a_limit_is_refused(settings):
    with pytest.raises(SettingsError, match=f"^{next(iter(settings))}"):
        parse(settings)


def test_lists_are_read_as_meant():
    read = parse({"admins": "@123 @bob:matrix.org", "qq_platform_names": "aiocqhttp Telegram"})
    assert (read.admins, read.qq_platform_names) == (("123", "@bob:matrix.org"), ("aiocqhttp", "telegram"))
