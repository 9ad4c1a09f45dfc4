import gzip
import shutil
import zipfile

import pandas as pd
import polars as pl
import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.source import as_source
from labwatt.files.stays.reader import Stay, read_stays
from labwatt.series.history import MAX_OBSERVATIONS

EXPECTED = [
    Stay("7", [0, 25.5], [("HR", 80, ""), ("Temp", 37.5, "")]),
    Stay("8", [0], [("HR", 95, "")]),
]


def read(tmp_path, text, **options):
    (tmp_path / "stays.csv").write_text(text)
    return read_stays(tmp_path / "stays.csv", FileOptions(**options))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "set" / "a"
    folder.mkdir(parents=True)
    header = "Time,Parameter,Value\n"
    (folder / "1.txt").write_text(f"{header}00:00,RecordID,7\n00:00,HR,80\n25:30,Temp,37.5\n")
    (folder / "8.txt").write_text(f"{header}00:00,HR,9.5e+01\n")
    for stray in ("README.txt", "._1.txt", "index.html"):
        (folder / stray).write_text("not a table")
    return folder.parent


@pytest.mark.parametrize(
    "text",
    [
        "id,time,field,value\n7,0,HR,80\n8,0,HR,95\n7,25.5,Temp,37.5\n",
        "Value;Field;Stay ID;Time\n80;HR;7;0\n37,5;Temp;7;25,5\n95;HR;8;0\n",
        "id,patient_id,visit_id,time,field,value\n1,P,7,0,HR,80\n2,P,8,0,HR,95\n"
        "3,P,7,25.5,Temp,37.5\n",
        "id,minutes,field,value\n7,0,HR,80\n7,1530,Temp,37.5\n8,0,HR,95\n",
        "id,time (d),field,value\n7,0,HR,80\n7,1.0625,Temp,37.5\n8,0,HR,95\n",
        'id,time,field,value\n7,0:00:00,HR,80\n7,"1 day, 1:30:00",Temp,37.5\n8,0:00,HR,95\n',
        "id,time,field,value\n7,2024-03-30T23:00+01:00,HR,80\n7,2024-04-01T01:30+02:00,Temp,37.5\n"
        "8,2024-05-01T08:00Z,HR,95\n",
        "id,date,time,field,value\n7,01/02/2024,08:00,HR,80\n7,01/03/2024,09:30,Temp,37.5\n"
        "8,01/13/2024,08:00,HR,95\n",
        "id;time;field;value\n7;25.06.2015 - 13:14;HR;80\n7;26.06.2015 - 14:44;Temp;37,5\n"
        "8;25.06.2015 - 13:14;HR;95\n",
        "id,date,timestamp,field,value\n7,2024-01-30,2024-01-30 08:00,HR,80\n"
        "7,2024-01-31,2024-01-31 09:30,Temp,37.5\n8,2024-01-31,2024-01-31 09:30,HR,95\n",
    ],
)
def test_a_long_table_reads_alike_however_it_is_written(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def frame_with(times):
    stays = pd.DataFrame({"id": [7, 7, 8], "field": ["HR", "Temp", "HR"], "value": [80, 37.5, 95]})
    elapsed = pd.to_timedelta([0, 25.5, 0], "h")
    moments = pd.Timestamp("2024-03-30 08:00", tz="Europe/Berlin") + elapsed  # Clocks go forward.
    local = pd.Timestamp("2024-03-30 08:00") + elapsed
    columns = {
        "durations": {"time": elapsed},
        "zoned": {"time": moments},
        "local": {"time": local},
        "halves": {"date": local.normalize(), "time": local.time},
    }
    return stays.assign(**columns[times])


@pytest.mark.parametrize("times", ["durations", "zoned", "local", "halves"])
@pytest.mark.parametrize("form", ["pandas", "polars", "parquet", "csv"])
def test_typed_times_are_read(tmp_path, times, form):
    table = frame_with(times)
    if form == "polars":
        table = pl.from_pandas(table)
    elif form != "pandas":
        getattr(table, f"to_{form}")(tmp_path / f"stays.{form}", index=False)
        table = tmp_path / f"stays.{form}"
    assert read_stays(as_source(table), FileOptions()) == EXPECTED


def test_the_order_of_day_and_month_matters_only_within_a_stay(tmp_path):
    text = "id,time,HR\n7,01/02/2024 08:00,80\n7,01/02/2024 10:00,80\n8,03/02/2024 09:00,80"
    assert [stay.hours for stay in read(tmp_path, text)] == [[0, 2], [0]]


def test_a_time_before_admission_is_negative(tmp_path):
    assert read(tmp_path, "id,time,HR\n7,-0:30,80\n7,-0.25,80")[0].hours == [-0.5, -0.25]


def test_a_file_that_is_one_endless_stay_is_not_read_to_its_end(tmp_path):
    rows = "time,field,value\n0,RecordID,7\n" + "1,HR,80\n" * 2 * MAX_OBSERVATIONS + "1,HR,80,?\n"
    with zipfile.ZipFile(tmp_path / "stays.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", rows)
        archive.writestr("8.csv", "time,field,value\n0,HR,95\n")
    endless, ordinary = read_stays(tmp_path / "stays.zip", FileOptions())
    assert (len(endless.values), ordinary) == (MAX_OBSERVATIONS + 1, EXPECTED[1])


def test_an_endless_stay_in_a_table_is_held_only_until_it_is_too_long(tmp_path):
    rows = "id,time,HR\n" + "7,1,80\n" * (MAX_OBSERVATIONS + 9) + "8,0,95\n"
    endless, ordinary = read(tmp_path, rows)
    assert (len(endless.values), ordinary) == (MAX_OBSERVATIONS + 1, EXPECTED[1])


def test_columns_can_be_named(tmp_path):
    text = "bed,time,what,reading\n7,0,HR,80\n7,25.5,Temp,37.5\n8,0,HR,95\n"
    assert read(tmp_path, text, long="bed,what,reading") == EXPECTED


def test_a_stay_knows_the_heading_of_its_id(tmp_path):
    [stay] = read(tmp_path, "patient_id,Stay ID,time,field,value\nP,7,0,HR,80\n")
    assert (stay.id, stay.id_heading) == ("7", "Stay ID")


def test_a_column_per_field(tmp_path):
    [stay] = read(tmp_path, "time,HR,Temp (°F)\n1,80,\n2,<30,98.6\n")
    assert stay.hours == [1, 1, 2, 2]
    assert stay.values == [
        ("HR", 80, ""),
        ("Temp", None, "°F"),
        ("HR", "<30", ""),
        ("Temp", 98.6, "°F"),
    ]


def test_a_folder_holds_a_file_per_stay(folder):
    assert read_stays(folder, FileOptions()) == EXPECTED


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_reads_as_its_folder_does(folder, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", kind, folder)
    assert sorted(read_stays(archive, FileOptions()), key=lambda stay: stay.id) == EXPECTED
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        read_stays(archive, FileOptions())


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_stays_file_may_be_gzipped_or_parquet(folder, tmp_path, is_packed):
    first, second = folder / "a" / "1.txt", folder / "a" / "8.txt"
    pd.read_csv(first).to_parquet(first.with_suffix(".parquet"))
    second.with_suffix(".csv.gz").write_bytes(gzip.compress(second.read_bytes()))
    first.unlink()
    second.unlink()
    if is_packed:
        folder = tmp_path / shutil.make_archive(tmp_path / "packed", "zip", folder)
    assert sorted(read_stays(folder, FileOptions()), key=lambda stay: stay.id) == EXPECTED


def test_lines_below_a_table_are_quoted_but_not_for_every_file(tmp_path):
    for stay in range(12):
        (tmp_path / f"{stay}.csv").write_text("time,HR,Temp\n0,80,37\n1,85,37\nEnd of report\n")
    notices = []
    assert len(read_stays(tmp_path, FileOptions(), notices.append)) == 12
    assert notices[0].endswith("0.csv, from line 4: 'End of report'.")
    assert notices[10:] == ["2 more notices like these are not shown."]


def test_two_files_never_become_one_stay(folder):
    shutil.copy(folder / "a" / "8.txt", folder / "8.txt")
    with pytest.raises(InputError, match="second file for one stay"):
        read_stays(folder, FileOptions())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,field,value\n7,HR,80\n", "no column of times"),
        ("id,time,field,value\n", "holds no observations"),
        ("id,time,field,value\n7,1,HR,80\n7,noon,HR,80\n", "line 3 has the time 'noon'"),
        ("id,time,field,value\n7,1,HR,80\n,2,HR,80\n", "line 3 has no id"),
        ("bed,time,field,value\n7,1,HR,80\n8,1,HR,95\n", "may be several patients"),
        ("time,field,value\n0,RecordID,7\n0,RecordID,8\n", "several stays"),
        ("id,time,field,value\n7,1,HR,80\n7,2024-01-31 08:00,HR,80\n", "in one way"),
        ("id,time,field,value\n7,01/02/2024,HR,80\n7,01/03/2024,HR,80\n", "day or the month"),
        ("id,obs_date,time,field,value\n7,2024-01-31,08:15,HR,80\n", "two halves"),
        ("id,date,obs_time,field,value\n7,2024-01-31,08:15,HR,80\n", "two halves"),
        ("id,time,HR\n7,2024-01-31 08:00Z,80\n7,2024-01-31 09:00,80\n", "have a time zone"),
        ("id,time (weeks),field,value\n7,1,HR,80\n", "times in 'weeks'"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def pulses(times):
    """A stay with a pulse at each time. `Temp@2:00` is a reading of another field."""
    rows = ["id,time,field,value"]
    for reading in times.split():
        field, _, time = reading.rpartition("@")
        rows.append(f"7,{time},{field or 'HR'},80")
    return "\n".join(rows)


@pytest.mark.parametrize(
    "times",
    [
        "20:00 22:00 00:00 02:00",
        "20:00:00 23:59:59 0:00:01",
        "22:00 24:00 02:00",
        "02:00 00:00 22:00 20:00",
        "22:00 Lactate@02:00",
        "Age@0:00 22:00 Lactate@02:00",
        "14:00 08:00",
        "08:00 14:00 08:00 14:00",
        "00:00 06:00 12:00 18:00 00:00 06:00",
        "10:00 11:00 12:00 1:00 2:00",
        "20 22 0 2",
        "20.30 23.30 00.30",
        "0.8333 0.9167 0 0.0833",
        "8 16 0 8",
        "14 22 6 14",
        "18 0 6 12 18 0",
        "22 2",
        "8 12 16 8 12 16",
        "2 0 22 20",
        "20 22 0 2 Temp@20 Temp@22 Temp@0 Temp@2",
        "2000 2200 0 200",
        "0800 1000 1200",
    ],
)
def test_times_of_day_are_never_taken_for_hours_since_admission(tmp_path, times):
    with pytest.raises(InputError, match="give each its date"):
        read(tmp_path, pulses(times))


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        ("0:00 2:00 22:00", [0, 2, 22]),
        ("2:00 4:00 Temp@2:30 Temp@4:00", [2, 4, 2.5, 4]),
        ("16:00 8:00 0:30", [16, 8, 0.5]),
        ("4:00 0:00 6:00 2:00", [4, 0, 6, 2]),
        ("20:00 26:00 0:00 2:00", [20, 26, 0, 2]),
        ("22 2 20 0", [22, 2, 20, 0]),
        ("07:30 05:30 03:30 01:30", [7.5, 5.5, 3.5, 1.5]),
        ("20:00 06:00 03:00 00:00", [20, 6, 3, 0]),
        ("22 12 2 Temp@22 Temp@2", [22, 12, 2, 22, 2]),
        ("5:30 1:30", [5.5, 1.5]),
        ("2:00 22:00 Temp@2:00 Temp@22:00", [2, 22, 2, 22]),
        ("3:00 14:00 Temp@1:00 Temp@9:00", [3, 14, 1, 9]),
        ("1:00 23:00 Temp@21:00 Weight@0:00", [1, 23, 21, 0]),
        ("18 20 Age@0", [18, 20, 0]),
    ],
)
def test_hours_since_admission_may_come_out_of_order(tmp_path, times, hours):
    [stay] = read(tmp_path, pulses(times))
    assert stay.hours == hours


def ward(*stays):
    rows = [f"{stay},{time},HR,80" for stay, times in enumerate(stays) for time in times.split()]
    return "\n".join(["id,time,field,value", *rows])


@pytest.mark.parametrize("other", ["24:30", "1:00 30:00", "9:00 8:00 7:00"])
def test_another_stay_does_not_hide_a_night(tmp_path, other):
    with pytest.raises(InputError, match="stay '1' go back"):
        read(tmp_path, ward(other, "20:00 22:00 00:00 02:00"))


@pytest.mark.parametrize("others", [["40 3 30"], ["20 9 1", "12 8 4"]])
def test_other_stays_can_show_that_a_file_is_not_in_time_order(tmp_path, others):
    assert read(tmp_path, ward("22 2", *others))[0].hours == [22, 2]


def test_a_night_needs_its_second_date(tmp_path):
    night = "id,date,time,HR\n7,2024-01-30,20:00,78\n7,2024-01-30,22:00,92\n7,2024-01-{},02:00,118"
    assert read(tmp_path, night.format(31))[0].hours == [0, 2, 6]
    with pytest.raises(InputError, match="pass midnight, but its date stays the same"):
        read(tmp_path, night.format(30))


def test_one_long_stay_shows_that_a_file_is_newest_first(tmp_path):
    hours = {"a": [20, 16, 12, 0], "b": [12, 0], "c": [18, 6]}
    rows = [f"{stay},{hour},80" for stay, times in hours.items() for hour in times]
    (path := tmp_path / "stays.csv").write_text("\n".join(["stay_id,Time,HR", *rows]))
    assert {stay.id: stay.hours for stay in read_stays(path, FileOptions())} == hours


_LONG = "time,field,value\n0:10,HR,80\n1:00,Temp,37.5\n"
_WIDE = "time,HR,Temp\n1,80,37.5\n2,90,\n"
_SEMICOLONS = "time;field;value\n" + "1;HR;80\n" * 1000


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (_LONG, "time,field,value\n0,RecordID,77\n3,HR,70\n\n\n"),
        (_LONG, "time,field,value\n0,HR,60\n\n3,HR,70"),
        (_LONG, 'time,field,value\n0,Note,"one\ntwo"\n3,HR,70\n'),
        (_LONG, "time,field,value\n0,HR,60\nEnd of report,,\n"),
        (_LONG, "time,field,value\n"),
        (_LONG, "time;field;value\n0;Temp;36,6\n"),
        (_WIDE, "time,HR,Temp\n,/min,°F\n1,80,99.5\n"),
        (_WIDE, "time,HR,Temp\n1,80,37\n1 day 2:00,,\n"),
        ("field,time,value\nHR,1,80\n", "field,time,value\nHR,1,80\nMean,1,80\n"),
        (_SEMICOLONS, "time;field;value\n0;Temp;36,6\n1;Urine;1,250\n"),
        ("id,time,HR\nP1,1,80\n", "id,time,HR\nP2,1,60\nP2,2,80\nMean (n=2),1.5,70\n"),
    ],
    ids=range(11),
)
def test_a_file_among_others_of_its_header_is_read_as_it_is_alone(tmp_path, usual, odd):
    alone, notices_alone, notices = [], [], []
    for name, text in ("a", usual), ("b", odd), ("c", usual):
        (tmp_path / f"{name}.csv").write_text(text.replace("P1", f"{name}1"))
        alone += read_stays(tmp_path / f"{name}.csv", FileOptions(), notices_alone.append)
    assert read_stays(tmp_path, FileOptions(), notices.append) == alone
    assert notices == notices_alone


@pytest.mark.parametrize(
    ("row", "problem"), [("soon,HR,8", "has the time"), ("1,,8", "has no field"), ("1,HR", "has 2")]
)
def test_a_fault_among_many_files_names_its_own_file_and_line(tmp_path, row, problem):
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text(_LONG)
    (tmp_path / "b.csv").write_text(f"{_LONG}{row}\n2,HR,80\n")
    with pytest.raises(InputError, match=f"b.csv, line 4 {problem}"):
        read_stays(tmp_path, FileOptions())


def test_a_lone_carriage_return_moves_no_reading_to_the_next_stay(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"time,HR,Temp\n1,80,37\r2,81,37\n3,82,37\n")
    (tmp_path / "b.csv").write_bytes(b"time,HR,Temp\n4,140,39\n5,150,39\nEnd of report,,\n")
    stays = read_stays(tmp_path, FileOptions())
    assert [sorted(set(stay.hours)) for stay in stays] == [[1, 2, 3], [4, 5]]


def test_half_a_time_is_refused_though_another_file_has_whole_times(tmp_path):
    header = "id,time,field,value,at\n"
    (tmp_path / "a.csv").write_text(f"{header}1,2024-01-31 08:00,HR,80,\n")
    (tmp_path / "b.csv").write_text(f"{header}2,2024-01-31,HR,90,08:00\n2,2024-01-31,HR,60,20:00\n")
    with pytest.raises(InputError, match=r"b\.csv has .* two halves"):
        read_stays(tmp_path, FileOptions())
