"""`hours` and `days` on a row."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from botweir.settings.times import DAYS, Days, Hours, Times

hours, days = TypeAdapter(Hours).validate_python, TypeAdapter(Days).validate_python
MONDAY = datetime(2026, 11, 2)


@pytest.mark.parametrize(
    "typed",
    [
        "09:00-12:00, 22:00-02:00",
        "０９：００～１２：００，２２：００—０２：００",
        "9-12 22-2",
        ["9点到12点", "10pm - 2am"],
        "9:00 至 12:00；22:00 to 2:00",
    ],
)
def test_hours_as_people_type_them(typed):
    assert hours(typed) == "09:00-12:00, 22:00-02:00"


@pytest.mark.parametrize(
    "typed", ["mon-fri", "周一至周五", "工作日", [1, 2, 3, 4, 5], "Monday，Tues wed-FRI"]
)
def test_days_as_people_type_them(typed):
    assert days(typed) == DAYS[:5]


def test_ends_of_the_day_and_the_week():
    assert (hours("0-24"), hours("22:00-00:00"), hours(None)) == ("00:00-24:00", "22:00-24:00", "")
    assert days("sat-mon") == ("mon", "sat", "sun")


@pytest.mark.parametrize(
    ("read", "typed"), [(hours, "09:00"), (hours, "9-9"), (hours, "9-25"), (hours, 540), (days, "someday")]
)
def test_what_is_unclear_is_refused(read, typed):
    with pytest.raises(ValidationError, match=str(typed)):
        read(typed)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 1439), st.integers(1, 1439), st.sets(st.sampled_from(DAYS)), st.integers(0, 10079))
def test_a_range_belongs_to_the_day_on_which_it_begins(start, length, chosen, minute):
    def clock(minutes):
        return f"{minutes // 60 % 24}:{minutes % 60:02}"

    def expected(minute):
        day, since = divmod(minute - start, 1440)
        return since < length and DAYS[day % 7] in (chosen or DAYS)

    times = Times(hours(f"{clock(start)}-{clock(start + length)}"), days(list(chosen)))
    local = MONDAY + timedelta(minutes=minute)
    assert times.covers(local) == expected(minute)
    change = next(step for step in range(10080) if expected(minute + step) != expected(minute))
    assert times.minutes_to_change(local) == change
