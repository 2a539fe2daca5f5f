"""Values that are typed with their units, and mistakes that name their field."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botweir.settings.last_good import without_mistakes
from botweir.settings.merge import Clash, merged
from botweir.settings.parse import SettingsError, dump, parse


def mistakes(raw):
    with pytest.raises(SettingsError) as caught:
        parse(raw)
    return {mistake.key: mistake.reason.en for mistake in caught.value.mistakes}


@pytest.mark.parametrize(
    ("key", "typed", "read"),
    [
        ("alerts.percent", "75%", 75),
        ("alerts.percent", "７５ ％", 75),
        ("loop_breaker.pause_seconds", "20s", 20),
        ("loop_breaker.pause_seconds", "5m", 300),
        ("loop_breaker.pause_seconds", "1.5 小时", 5400),
        ("admission.wait_seconds", "2 minutes", 120),
        ("send_limit.max_wait_seconds", "30秒", 30),
        ("event_limit.timeout_ms", "0.5s", 500),
        ("event_limit.rate", "30/min", "0.5"),
        ("event_limit.capacity", "5次", 5),
        ("http_limit.refill", "2 a second", 120),
        ("detail_hours", "7 days", 168),
        ("daily_token_limit", "No limit", -1),
        ("daily_token_limit", "不限", -1),
        ("monthly_budget", "5 CNY", "5"),
    ],
)
def test_a_value_is_read_with_its_unit(key, typed, read):
    section, _, name = key.partition(".")
    value = dump(parse({section: {name: typed} if name else typed}))[section]
    assert (value[name] if name else value) == read


def test_rows_read_their_units_too():
    settings = parse(
        {
            "commands": [{"name": "draw", "capacity": 3, "refill_period": "20s", "unit": "hours"}],
            "tiers": [{"users": "7", "factor": "1.5×"}],
            "budgets": [{"scope": "user", "unit": "calls", "limit": "5次"}],
        }
    )
    assert settings.commands[0].period_ns == 20 * 10**9
    assert (settings.tiers[0].factor, settings.budgets[0].limit) == (Decimal("1.5"), 5)


def test_the_advice_suits_the_field():
    found = mistakes(
        {
            "daily_token_limit": "lots",
            "monthly_budget": "lots",
            "alerts": {"percent": "most"},
            "detail_hours": "long",
            "loop_breaker": {"pause_seconds": "500ms"},
        }
    )
    assert [key for key, reason in found.items() if "1.5M" in reason] == ["daily_token_limit"]
    assert "20s" in found["detail_hours"]
    assert "whole number of seconds" in found["loop_breaker.pause_seconds"]


def test_a_second_row_is_named_and_costs_only_itself():
    raw = {
        "groups": [{"group_id": n, "daily_token_limit": 5} for n in (1, 2, 1)],
        "prices": [{"model": name, "per_call": 1} for name in ("a", "A")],
    }
    assert set(mistakes(raw)) == {"groups[2].group_id", "prices[1].model"}
    kept = without_mistakes(raw)
    assert (len(kept.groups), len(kept.prices)) == (2, 1)


def test_rows_with_no_id_merge_unless_both_changed_one():
    a, b, c, d = ({"limit": n} for n in range(4))
    assert merged("budgets", [a, b], [c, b], [a, b, d]) == [c, b, d]
    assert merged("budgets", [a, b], [b], [a, c]) == [c]
    assert merged("budgets", [a], [a, b], [a, b, c]) == [a, b, c]
    with pytest.raises(Clash):
        merged("budgets", [a, b], [c, b], [d, b])


@given(*[st.lists(st.sampled_from("abcdef"), unique=True)] * 3)
def test_merged_ids_keep_each_sides_additions_and_removals(base, mine, theirs):
    removed = set(base) - (set(mine) & set(theirs))
    assert sorted(merged("admins", base, mine, theirs)) == sorted({*mine, *theirs} - removed)
