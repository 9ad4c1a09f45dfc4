"""A column's texts become groups of specimens."""

import pytest

from labwatt.core.errors import InputError
from labwatt.files.details import Details, grouping_headings
from labwatt.files.groups import grouping_of


def levels(heading, texts, decimal=""):
    """Returns each text's group, in a column that has every text five times."""
    grouping = grouping_of(heading, texts * 5, decimal)
    return [grouping.levels[index] for index in grouping.level_of[: len(texts)]]


def test_every_spelling_of_a_sex_is_one_group():
    found = levels("Gender", ["F", "female", "m", "Male", "", "unknown"])
    assert found == ["female", "female", "male", "male", "not known", "not known"]
    assert levels("Female", ["T", "F"]) == ["T", "F"]
    assert levels("Sex", ["1", "1.0", "2"]) == ["1", "1", "2"]


def test_ages_are_banded_in_years_whatever_their_unit():
    found = levels("Age", ["17,9", "18", "20 months", "64", "65", ">89", "90+", "999"], ",")
    assert found == [
        *("under 18", "18 to 39", "under 18", "40 to 64", "65 to 79"),
        *("80 or more", "80 or more", "not known"),
    ]
    for heading in "Age (months)", "age_in_months":
        assert levels(heading, ["70", "840"]) == ["under 18 years", "65 to 79 years"]


def test_children_and_ready_made_bands_are_not_forced_into_adult_bands():
    found = levels("Age", ["1", "4", "8", "12", "16"])
    assert found == ["under 4", "4 to under 8", "8 to under 12", "12 or more", "12 or more"]
    grouping = grouping_of("Age group", ["60-69", "5-9", "70+"] * 5)
    assert grouping.levels[:3] == ["5-9", "60-69", "70+"]


def test_measurements_are_cut_at_their_quartiles_in_one_unit():
    found = levels("CRP (mg/L)", [*map(str, range(1, 41)), "9 mg/dL", "haemolysed"])
    assert (found[0], found[-2], found[-1]) == ("under 11", "31 or more", "not known")
    assert len(set(levels("Density", [f"1.00{number}" for number in range(10, 50)]))) == 4


def test_dates_are_grouped_by_month_unless_they_are_ambiguous():
    assert levels("Collected", ["31/01/2026", "01/02/2026"]) == ["2026-01", "2026-02"]
    with pytest.raises(InputError, match="day or the month first"):
        levels("Collected", ["03/01/2026", "01/02/2026"])


def test_a_rare_word_is_not_shown_since_it_could_be_a_name():
    grouping = grouping_of("Ward", ["ICU"] * 3 + ["icu "] * 2 + ["Ann Lee"])
    assert grouping.levels == ["ICU", "a rarer value", "not known"]


def test_sex_and_age_are_found_and_other_columns_are_named():
    header = ["Stage", "Gestational age", "PatientAge (y)", "patient_sex", "Ward", "MRN"]
    assert grouping_headings(header, ["ward"], "") == ["patient_sex", "PatientAge (y)", "Ward"]
    with pytest.raises(InputError, match=r"a\.csv lacks: it has 'Ward'"):
        grouping_headings(header, ["Wart"], "a.csv")
    with pytest.raises(InputError, match="patients' ids"):
        grouping_headings(header, ["mrn"], "")


def test_the_period_is_given_only_if_it_is_certain():
    dates = {
        "Date": ["03/01/2026", "01/02/2026"],
        "Received": ["2026-02-01 08:15", "", "2026-01-03"],
    }
    assert Details(dates=dates).period() == "Received: 2026-01-03 to 2026-02-01"


@pytest.mark.parametrize(
    "days", [("2026-01-31", "2026-02-01"), ("20260131", "202602010815"), ("46053", "46054.34")]
)
def test_dates_give_months_however_they_are_written_and_despite_a_stray_word(days):
    column = {"Collected": [*days, *days, "illegible"]}
    details = Details(column, column)
    [months] = details.groupings()
    assert [months.levels[index] for index in months.level_of[2:]] == [
        *("2026-01", "2026-02", "not known")
    ]
    assert details.period() == "Collected: 2026-01-31 to 2026-02-01"


def test_a_count_that_could_be_a_day_is_none_among_other_numbers():
    assert Details(dates={"Cells collected": ["46053", "120"]}).period() == ""
