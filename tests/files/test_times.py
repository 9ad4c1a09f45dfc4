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
