import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.stays.reader import Stay, read_stays
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.series.reader import HistoryReader
from labwatt.training.series.schema import learn_signs


def ward(name="BP", written="{}/{}", extra=None):
    """Twenty stays with a pulse and a pressure every hour. The first may have an extra value."""
    stays = [Stay(f"s{n}") for n in range(20)]
    for n, stay in enumerate(stays):
        for hour in range(6):
            pressure = written.format(95 + 2 * n + hour, 55 + n + hour)
            stay.hours += [hour, hour]
            stay.values += [("HR", 70.0 + n + hour, ""), (name, pressure, "")]
    if extra:
        stays[0].hours.append(7)
        stays[0].values.append((name, extra, ""))
    return stays


def names(learned):
    return [field.name for field in learned.schema.fields]


def pressures_read(learned, *values):
    """The chart of these hourly values, and its readings other than the pulse."""
    reader = HistoryReader(learned.schema, learned.signs)
    chart = reader.read(range(len(values) + 1), [("HR", 80.0, ""), *values])
    readings = zip(chart.history.columns.tolist(), chart.history.values.tolist(), strict=True)
    return chart, [(names(learned)[column], round(value)) for column, value in readings][1:]


@pytest.fixture(scope="module")
def learned():
    return learn_signs(ward(), "died")


@pytest.mark.parametrize("name", ["BP", "Blood pressure", "NIBP", "Blutdruck"])
def test_training_makes_two_charted_signs(name):
    learned = learn_signs(ward(name), "died")
    assert set(names(learned)) == {"HR", f"{name} systolic", f"{name} diastolic"}
    assert {sign.pace for sign in learned.signs} == {"charted"}
    assert f"Read {name!r} as systolic and diastolic pressures." in learned.notices
    assert pressures_read(learned, (name, "124/76", ""))[1] == [
        (f"{name} diastolic", 76),
        (f"{name} systolic", 124),
    ]


@pytest.mark.parametrize(
    ("value", "numbers"),
    [
        (("bp", "124 / 76 mmHg", ""), [76, 124]),
        (("BP (mmHg)", "124/76", ""), [76, 124]),
        (("BP", "16,5/10,1", "kPa"), [76, 124]),
        (("BP (kPa)", "16.5/10.1", ""), [76, 124]),
        (("BP", "62/62", ""), [62, 62]),
        (("BP", "70/P", ""), [70]),
        (("BP", "70/-", ""), [70]),
        (("BP", "not done", ""), []),
        (("BP", "--/--", ""), []),
        (("BP", None, ""), []),
    ],
)
def test_the_ways_of_writing_a_pressure(learned, value, numbers):
    assert [number for _, number in pressures_read(learned, value)[1]] == numbers


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (("BP", 124.0, ""), RefusalCode.UNREADABLE_VALUE),
        (("BP", "76/124", ""), RefusalCode.IMPLAUSIBLE_VALUE),
        (("BP", "10,1 / 16,5 kPa", ""), RefusalCode.IMPLAUSIBLE_VALUE),
        (("BP", "124/76/60", ""), RefusalCode.UNREADABLE_VALUE),
        (("BP", "124/76 mmHg", "kPa"), RefusalCode.UNREADABLE_VALUE),
        (("BP", "124/76 (92)", ""), RefusalCode.UNKNOWN_FIELD),
        (("Cuff size", "124/76", ""), RefusalCode.UNKNOWN_FIELD),
    ],
)
def test_a_doubtful_pressure_is_refused(learned, value, code):
    with pytest.raises(Refusal) as raised:
        pressures_read(learned, value)
    assert raised.value.code == code


def test_a_loose_cuff_is_left_out_and_named(learned):
    chart, readings = pressures_read(learned, ("BP", "90/50", ""), ("BP", "0/0", ""))
    assert [number for _, number in readings] == [50, 90]
    assert chart.dropped == ["BP diastolic", "BP systolic"]


def test_a_reversed_pressure_is_refused_until_another_follows_and_then_left_out(learned):
    sound, wrong_way = ("BP", "110/65", ""), ("BP", "76/124", "")
    for after in ([], [("BP", "not done", "")], [("BP", "0/0", "")], [("HR", 90.0, "")]):
        with pytest.raises(Refusal, match="systolic part below its diastolic"):
            pressures_read(learned, sound, wrong_way, *after)
    chart, readings = pressures_read(learned, wrong_way, sound)
    assert [number for _, number in readings] == [65, 110]
    assert (chart.dropped, chart.extreme) == (["BP diastolic", "BP systolic"], [])


def test_a_monitors_mean_is_a_third_field():
    learned = learn_signs(ward(written="{0}/{1} ({1})"), "died")
    assert ("BP mean", 80) in pressures_read(learned, ("BP", "124/66 (80)", ""))[1]


def test_a_task_trained_on_two_fields_takes_both_in_one():
    stays = ward("SBP", "{0}")
    for stay, other in zip(stays, ward("DBP", "{1}"), strict=True):
        stay.hours += other.hours
        stay.values += other.values
    learned = learn_signs(stays, "died")
    assert pressures_read(learned, ("BP", "124/76", ""))[1] == [("DBP", 76), ("SBP", 124)]


def test_other_pairs_of_numbers_are_not_pressures():
    assert names(learn_signs(ward("Acuity", "20/{}"), "died")) == ["HR"]


def test_a_pressure_can_be_dropped_whole():
    learned = learn_signs(ward(), "died", drop=["bp"])
    assert (names(learned), pressures_read(learned, ("BP", "124/76", ""))[1]) == (["HR"], [])


def test_training_stops_at_a_single_number():
    with pytest.raises(InputError, match="In stay 's0', BP is '124'"):
        learn_signs(ward(extra=124.0), "died")


@pytest.mark.parametrize(
    "text",
    [
        "id,time,HR,BP (mmHg)\n7,0,80,\n7,1,,130/100\n",
        "id;time;field;value;unit\n7;0;HR;80,5;\n7;1;BP;130,0/100;mmHg\n",
    ],
)
def test_wide_and_long_files_keep_a_pressure_whole_for_the_reader(learned, tmp_path, text):
    (tmp_path / "stays.csv").write_text(text)
    [stay] = read_stays(tmp_path / "stays.csv", FileOptions())
    history = HistoryReader(learned.schema).read(stay.hours, stay.values).history
    assert history.values[1:].tolist() == [100, 130]
