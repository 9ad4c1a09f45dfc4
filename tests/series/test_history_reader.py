import math
import tempfile
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labwatt.core.errors import InputError
from labwatt.files.stays.reader import Stay
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.series.history import MAX_HOURS, MAX_OBSERVATIONS
from labwatt.series.reader import HistoryReader
from labwatt.training.schema.schema_file import SchemaEdits, load_edits
from labwatt.training.schema.unknown_words import UnknownWordsError
from labwatt.training.series.schema import learn_signs
from tests.support.series import history

AGE = (0, "Age", 60.0)


def stay(observations, stay_id="s"):
    values = [(name, value, "".join(unit)) for _, name, value, *unit in observations]
    return Stay(stay_id, [hours for hours, *_ in observations], values)


def ward(extra=lambda n: []):
    return [stay(history(False, n) + extra(n), f"s{n}") for n in range(20)]


@pytest.fixture(scope="module")
def learned():
    def extra(n):
        pressures = [(hour, "NISysABP" if n % 2 else "SysABP", 120.0 + n) for hour in range(12)]
        fixed = [(0, "Ward", "ABC"[n % 3]), (0, "Parity", n % 4 - 1.0), (0, "died", 0.0)]
        return [*pressures, *(fixed if n else [(3, "Copper", 15.0)])]

    return learn_signs(ward(extra), "died")


@pytest.fixture(scope="module")
def read(learned):
    reader = HistoryReader(learned.schema, learned.signs)

    def read(*observations):
        patient = stay(observations)
        return reader.read(patient.hours, patient.values)

    return read


def test_each_sign_gets_the_pace_at_which_it_is_read(learned):
    assert {sign.name: sign.pace for sign in learned.signs} == {
        "HR": "charted",
        "Temp": "charted",
        "systolic pressure (any)": "charted",
        "NISysABP": "occasional",
        "SysABP": "occasional",
        "Creatinine": "occasional",
        "Age": "fixed",
        "Parity": "fixed",
        "Ward": "fixed",
    }
    assert [sign.levels for sign in learned.signs if sign.name == "Ward"] == [(0, 1, 2)]


def test_a_sign_read_every_second_is_monitored():
    stays = ward(lambda n: [(second / 3600, "HR", 80.0 + second % 3) for second in range(300)])
    assert learn_signs(stays, "died").signs[0].pace == "monitored"


def test_the_outcome_and_rare_fields_are_left_out_but_may_be_sent(learned, read):
    assert set(learned.schema.left_out) == {"died", "Copper"}
    chart = read(AGE, (1, "HR", 80.0), (2, "died", 1.0), (2, "copper", 9.0))
    assert chart.history.values.tolist() == [60, 80]


def test_a_familiar_name_with_unfamiliar_readings_keeps_them():
    stays = ward(lambda n: [(1, "RR", 800.0 + n)])  # milliseconds between beats
    [field] = [each for each in learn_signs(stays, "died").schema.fields if each.name == "RR"]
    assert (field.unit, field.plausible_max) == ("", None)


def test_training_names_an_unreadable_value():
    with pytest.raises(InputError, match=r"stay 's3', HR is '8O'"):
        learn_signs(ward(lambda n: [(1, "HR", "8O")] if n == 3 else []), "died")


def test_names_units_and_text_are_read_as_in_a_table(read):
    chart = read(AGE, (1, "temp", 98.6, "°F"), (2, "HR", "80", "bpm"), (3, "Ward", "b"))
    assert chart.history.values.tolist() == pytest.approx([60, 37, 80, 1])


def test_impossible_readings_are_dropped_and_extreme_ones_kept(read):
    temperatures = [(1, "Temp", 37.0), (2, "Temp", -17.8), (3, "Temp", 41.5)]
    chart = read(AGE, (0, "Parity", -1.0), *temperatures, *((h, "HR", 0.0) for h in range(4)))
    assert chart.history.values.tolist() == [60, 37, 41.5]
    assert (chart.dropped, chart.extreme) == (["HR", "Parity", "Temp"], ["Temp"])
    assert "HR" in chart.missing


@pytest.mark.parametrize("stray", [88.0, 30.0, 0.15])
def test_a_reading_that_may_be_true_is_never_left_out(stray):
    stays = ward(
        lambda n: [(1, "Lactate", 0.8 + n / 5, "mmol/L"), (1, "Glucose", 80.0 + n, "mg/dL")]
    )
    reader = HistoryReader((learned := learn_signs(stays, "died")).schema, learned.signs)
    name = "Glucose" if stray == 30 else "Lactate"
    patient = stay([AGE, (1, "Lactate", 1.3), (1, "Glucose", 90.0), (4, name, stray)])
    if stray < 1:
        assert stray in reader.read(patient.hours, patient.values).history.values
    else:
        with pytest.raises(Refusal, match=f"{name} is {stray:g} with no unit"):
            reader.read(patient.hours, patient.values)


@pytest.mark.parametrize(("earlier", "is_scored"), [([(1, "Lactate", 1.3)], True), ([], False)])
def test_a_steep_rise_is_in_the_unit_of_the_readings_before_it(earlier, is_scored):
    stays = ward(lambda n: [(1, "Lactate", 1 + n / 5, "mmol/L")])
    reader = HistoryReader((learned := learn_signs(stays, "died")).schema, learned.signs)
    patient = stay([AGE, *earlier, (4, "Lactate", 14.0)])
    if is_scored:
        chart = reader.read(patient.hours, patient.values)
        assert (chart.history.values[-1], chart.extreme, chart.dropped) == (14, ["Lactate"], [])
    else:
        with pytest.raises(Refusal, match="may be in mg/dL"):
            reader.read(patient.hours, patient.values)


def test_impossible_lab_results_are_left_out_and_named():
    stays = ward(lambda n: [(1, "Base excess", n - 9.5, "mmol/L"), (1, "Urine pH", 5 + n / 8)])
    reader = HistoryReader((learned := learn_signs(stays, "died")).schema, learned.signs)
    patient = stay(
        [AGE, (1, "Base excess", -30.0), (2, "Base excess", -999.0), (2, "Urine pH", 70.0)]
    )
    chart = reader.read(patient.hours, patient.values)
    assert (chart.history.values.tolist(), chart.dropped) == (
        [60, -30],
        ["Base excess", "Urine pH"],
    )


def test_a_schema_file_changes_what_a_history_may_hold():
    stays = ward(lambda n: [(1, "Marker", 20.5 + n)])
    patient = stay([AGE, (1, "Marker", 900.0)])
    with pytest.raises(Refusal, match="too far from training") as raised:
        HistoryReader(learn_signs(stays, "died").schema).read(patient.hours, patient.values)
    edits = SchemaEdits(fields={"Marker": tomllib.loads(raised.value.schema_line)})
    reader = HistoryReader(learn_signs(stays, "died", edits=edits).schema)
    assert reader.read(patient.hours, patient.values).extreme == ["Marker"]


def test_a_code_for_unknown_is_not_learned_as_a_reading():
    stays = ward(lambda n: [(1, "Marker", 20.5 + n), (2, "Marker", 9999.0 if n % 4 else 30.5)])
    patient = stay([AGE, (1, "Marker", 25.0), (2, "Marker", 9999.0)])
    chart = HistoryReader(learn_signs(stays, "died").schema).read(patient.hours, patient.values)
    assert (chart.history.values.tolist(), chart.dropped) == ([60, 25], ["Marker"])
    worse = stay([AGE, (1, "Marker", 25.0), (2, "Marker", 12000.0)])
    with pytest.raises(Refusal, match="too far from training"):
        HistoryReader(learn_signs(stays, "died").schema).read(worse.hours, worse.values)


def test_a_vital_sign_that_is_too_low_is_an_artefact_only_if_another_follows(read):
    falling = AGE, (1, "HR", 80.0), (1, "SysABP", 90.0), (2, "SysABP", 15.0)
    with pytest.raises(Refusal, match="latest SysABP is 15"):
        read(*falling)
    assert read(*falling, (3, "SysABP", 95.0)).dropped == ["SysABP"]


POSSIBLE = {"HR": (3, 350), "Temp": (11, 47), "Creatinine": (0.01, 80)}


@given(
    st.lists(
        st.tuples(
            st.integers(2, 20),
            st.sampled_from(list(POSSIBLE)),
            st.integers(-100, 5000).map(lambda tenths: tenths / 10),
        ),
        max_size=4,
    )
)
def test_no_reading_is_left_out_unless_it_is_impossible(read, readings):
    usual = [(1, "HR", 80.0), (1, "Temp", 37.0), (1, "Creatinine", 1.0)]
    try:
        chart = read(AGE, *usual, *readings)
    except Refusal as refusal:
        assert refusal.code in (RefusalCode.SUSPECT_UNIT, RefusalCode.IMPLAUSIBLE_VALUE)
        return
    kept = set(zip(chart.history.hours.tolist(), chart.history.values.tolist(), strict=True))
    for hour, name, value in readings:
        least, most = POSSIBLE[name]
        if least <= value <= most:
            assert (hour, value) in kept
        elif (hour, value) not in kept:
            assert name in chart.dropped


def test_readings_before_admission_count_at_hour_0_in_their_own_order(read):
    chart = read((-0.5, "HR", 70.0), (-2, "HR", 95.0), AGE, (2, "Temp", 37.0))
    assert chart.history.hours.tolist() == [0, 0, 0, 2]
    assert chart.history.values.tolist() == [95, 70, 60, 37]
    assert (chart.extreme, chart.dropped) == ([], [])


@pytest.mark.parametrize("hours", [(-72, 1), (-2, -1)])
def test_a_history_that_is_old_or_wholly_before_admission_is_scored_and_flagged(read, hours):
    chart = read(AGE, *((hour, "HR", 80.0) for hour in hours))
    assert (len(chart.history.values), chart.extreme) == (3, ["(hours)"])


def test_training_keeps_readings_from_before_admission_and_says_so():
    learned = learn_signs(ward(lambda n: [(-3, "Lactate", 1 + n / 5)] if n < 9 else []), "died")
    assert "Lactate" in [field.name for field in learned.schema.fields]
    assert learned.notices[0].startswith("9 stays have readings from before admission")


def test_training_refuses_times_that_count_back_from_the_outcome():
    stays = [stay([(hour - 12, *rest) for hour, *rest in history(False, n)]) for n in range(20)]
    with pytest.raises(InputError, match="counted back from the outcome"):
        learn_signs(stays, "died")


def test_training_says_why_no_stay_can_be_read():
    excel_dates = [stay([(45353.8, "HR", 80.0 + n)], f"s{n}") for n in range(20)]
    with pytest.raises(InputError, match="not dates stored as numbers"):
        learn_signs(excel_dates, "died")


def test_an_observation_without_a_value_moves_the_clock_on(read):
    assert read(AGE, (1, "HR", 80.0), (5.5, "HR", None)).history.last_hour == 6


@pytest.mark.parametrize(
    ("observations", "code"),
    [
        ([AGE], RefusalCode.NO_DATA),
        ([AGE, (1, "Creatinine", 1.0), (1, "HR", 0.0), (2, "HR", 0.0)], RefusalCode.NO_DATA),
        ([(1, "HR", 80.0)], RefusalCode.MISSING_REQUIRED),
        ([AGE, (1, "Puls", 80.0)], RefusalCode.UNKNOWN_FIELD),
        ([AGE, (1, "HR", "fast")], RefusalCode.UNREADABLE_VALUE),
        ([AGE, (1, "HR", math.inf)], RefusalCode.UNREADABLE_VALUE),
        ([AGE, (1, "HR", 80.0, "kg")], RefusalCode.UNKNOWN_UNIT),
        ([AGE, (1, "Temp", 37.0), (2, "Temp", 37.2), (3, "Temp", 104.0)], RefusalCode.SUSPECT_UNIT),
        ([AGE, (1, "HR", 80.0), (1, "Temp", 98.6)], RefusalCode.SUSPECT_UNIT),
        ([AGE, (1, "HR", 80.0), (1, "Creatinine", 88.0)], RefusalCode.SUSPECT_UNIT),
        ([AGE, *((h, "SysABP", 16.0) for h in range(3))], RefusalCode.SUSPECT_UNIT),
        ([AGE, (-48, "HR", 80.0), (0, "HR", 90.0)], RefusalCode.UNREADABLE_VALUE),
        ([AGE, (-MAX_HOURS - 1, "HR", 80.0), (1, "HR", 90.0)], RefusalCode.UNREADABLE_VALUE),
        ([AGE, (1, "BP", "124/76")], RefusalCode.UNKNOWN_FIELD),  # By a cuff, or by a line?
        ([AGE, (math.nan, "HR", 80.0)], RefusalCode.UNREADABLE_VALUE),
        ([AGE, (MAX_HOURS + 1, "HR", 80.0)], RefusalCode.TOO_LARGE),
        ([AGE] * (MAX_OBSERVATIONS + 1), RefusalCode.TOO_LARGE),
    ],
)
def test_refusals(read, observations, code):
    with pytest.raises(Refusal) as raised:
        read(*observations)
    assert raised.value.code == code


def test_an_unknown_word_among_readings_gets_a_draft_that_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stays = ward(lambda n: [(1, "HR", "não medido")] if n == 3 else [])
    with pytest.raises(UnknownWordsError, match="'não medido' in 'HR'") as raised:
        learn_signs(stays, "died")
    fields = learn_signs(stays, "died", edits=load_edits(raised.value.schema_file)).schema.fields
    assert [field.missing for field in fields if field.name == "HR"] == [("não medido",)]


def test_flagged_readings_keep_the_unit_that_came_beside_them():
    stays = ward(lambda n: [(1, "Lactate", f"{2.5 + n / 4} H", "mmol/L")])
    schema = learn_signs(stays, "died").schema
    assert [field.unit for field in schema.fields if field.name == "Lactate"] == ["mmol/L"]
    assert HistoryReader(schema).convert([1], [("Lactate", "3.1 H", "mmol/L")]).numbers == [3.1]


@pytest.mark.parametrize("observation", [(1, "[" * 10**6, 80.0), (1, "hr", 80.0, "/" * 10**6)])
def test_an_overlong_name_or_unit_is_refused_before_it_is_looked_up(read, observation):
    with pytest.raises(Refusal) as refused:
        read(AGE, observation)
    assert refused.value.code is RefusalCode.TOO_LARGE
