from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labwatt.core.dates import hours_in_duration, is_date, is_time_of_day, meanings_of_date


def meanings(text):
    return [moment.isoformat(" ") for moment in meanings_of_date(text).values()]


@pytest.mark.parametrize(
    "day",
    [
        *("2015-06-25", "2015/6/25", "25.06.2015", "25. 6. 2015", "6/25/15", "25-Jun-15"),
        *("25JUN2015", "25 June 2015", "Thu, 25th June 2015", "June 25, 2015", "2015-Jun-25"),
    ],
)
@pytest.mark.parametrize(
    "time", [" 13:14", "T13:14:00", " - 13:14", "-13:14", " – 13.14.00", ", 1:14 pm", "_1314"]
)
def test_any_day_goes_with_any_time(day, time):
    assert meanings(day) == ["2015-06-25 00:00:00"]
    assert meanings(day + time) == ["2015-06-25 13:14:00"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("01/02/2024", ["2024-02-01 00:00:00", "2024-01-02 00:00:00"]),
        ("31.12.99 24:00", ["2000-01-01 00:00:00"]),
        ("2024-01-31 12:05 AM", ["2024-01-31 00:05:00"]),
        ("2024-01-31 at 12:05\u202fp.m.", ["2024-01-31 12:05:00"]),
        ("31JAN2024:08:15:30", ["2024-01-31 08:15:30"]),
        ("3. März 2024", ["2024-03-03 00:00:00"]),
        ("20240131T081530Z", ["2024-01-31 08:15:30+00:00"]),
        ("2024-01-31 08:15:30,5 -0330", ["2024-01-31 08:15:30.500000-03:30"]),
        ("2024-01-31 08:15:30 UTC", ["2024-01-31 08:15:30+00:00"]),
        ("2024-01-31 08:15:30+01", ["2024-01-31 08:15:30+01:00"]),
        ("2024-02", ["2024-02-01 00:00:00"]),
    ],
)
def test_a_date_has_its_meanings(text, expected):
    assert meanings(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("2024-02-30", "2024-01-31 24:01", "2024-01-31 13:00 AM", "1/2/345"),
        *("2024-01-31 08:15 CST", "2024-01-31 08:15+25:00", "9999-12-31 24:00"),
    ],
)
def test_an_impossible_date_has_the_form_but_no_meaning(text):
    assert is_date(text)
    assert meanings(text) == []


@pytest.mark.parametrize(
    "text",
    ["1.234.567", "1-3", "124/76", "20240131", "01-Mar", "1 Mar 10:20:15", "2024-01-31 8.25", ""],
)
def test_what_is_no_date(text):
    assert not is_date(text)


@given(st.datetimes(datetime.fromisoformat("1000-01-01"), timezones=st.none()))
def test_what_python_writes_is_read_back(moment):
    assert list(meanings_of_date(str(moment)).values()) == [moment]


@given(st.integers(-100_000, 100_000))
def test_a_duration_is_read_back(minutes):
    assert hours_in_duration(str(timedelta(minutes=minutes))) == pytest.approx(minutes / 60)


@pytest.mark.parametrize(
    ("text", "hours"),
    [("36:15", 36.25), ("-0:30", -0.5), ("-1 days +23:30:00", -0.5), ("1:60", None), ("5", None)],
)
def test_durations(text, hours):
    assert hours_in_duration(text) == hours


def test_times_of_day():
    texts = ["08:15", "8:15:30 PM", "36:15", "1:128", "0815", "8.15"]
    assert list(filter(is_time_of_day, texts)) == ["08:15", "8:15:30 PM"]
