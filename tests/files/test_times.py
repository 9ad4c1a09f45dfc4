import pytest

from labwatt.core.errors import InputError
from labwatt.files.times import read_times


@pytest.mark.parametrize(
    "oldest_first",
    [
        ["-3", "2", "10"],
        ["02/01/2024", "13/01/2024", "01/02/2024"],
        ["01/02/2024", "01/13/2024", "02/01/2024"],
        ["01/01/2024", "01/02/2024", "01/03/2024"],  # The order is the same either way.
        ["2023-12", "2024-01-01 08:00+01:00", "2024-01-01 07:30"],
    ],
)
def test_a_column_sorts_as_its_dates_do(oldest_first):
    first, second, third = read_times(oldest_first, "Day")
    assert first < second < third


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "02/01/2024"], "such as '01/02/2024', may have the day or the month first"),
        (["13/01/2024", "01/13/2024"], "'01/13/2024', which is not a date like the others"),
        # Excel leaves this mixture when it has swapped the day and month wherever it could.
        (["2024-12-01", "13/01/2024"], "'13/01/2024', which is not a date like the others"),
        (["2024-01-31", ""], "has '', which is not a date"),
        (["1", "2", "soon"], "has 'soon', which is not a date"),
    ],
)
def test_a_doubtful_column_is_refused(texts, message):
    with pytest.raises(InputError, match=message):
        read_times(texts, "Day")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["24-01-05", "24-01-31", "24-02-01"], "may have the year first"),
        (["23-Dec-30 08:00", "24-Jan-02 08:00"], "may have the year first"),
        (["2024-01-31 08:00-09:00", "2024-01-31 09:00-10:00"], "has periods"),
        (["2024-01-31 14:00 - 15:00"], "is not a date"),
    ],
)
def test_dates_that_only_look_like_a_known_form_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        read_times(texts, "Day")


@pytest.mark.parametrize(
    "oldest_first",
    [
        ["24.01.15", "02.06.19", "31.01.24"],
        ["2024-03-09 00:00:00-05:00", "2024-03-10 01:00:00-05:00", "2024-03-11 00:00:00-04:00"],
    ],
)
def test_short_years_and_changes_of_time_zone_are_still_read(oldest_first):
    first, second, third = read_times(oldest_first, "Day")
    assert first < second < third
