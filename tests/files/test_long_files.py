"""A file that is read as a stream gives what a short one gives."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

from labwatt.core.errors import InputError
from labwatt.files.formats import text
from labwatt.files.matrix import open_matrix
from labwatt.files.options import FileOptions
from labwatt.files.sheet import open_sheet
from labwatt.lab.schema import Field, Schema

SCHEMA = Schema(fields=(Field(name="Alpha", kind="number"), Field(name="Beta", kind="number")))
HEADER = "ID,Alpha,Beta,Note\n"
ROWS = [f"S{n},{n % 7}.5,{n % 11},\n" for n in range(1500)]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(text, "_CHARACTERS_PER_CHUNK", 2000)


@pytest.fixture
def save(tmp_path):
    def save(*lines, encoding="utf-8"):
        (path := tmp_path / "export.csv").write_bytes("".join(lines).encode(encoding))
        return path

    return save


def rows_in(path):
    return list(open_sheet(path).rows())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_row_keeps_its_cells_and_its_line(save, encoding, line_end):
    odd_lines = {
        'A, 1 ,"2","a, ""b"""\n': ["A", "1", "2", 'a, "b"'],
        'B, "1", "2", "é"\n': ["B", "1", "2", "é"],
        'C,1,2,"two\nlines"\n': ["C", "1", "2", f"two{line_end}lines"],
        'D,1,2,5" tube\n': ["D", "1", "2", '5" tube'],
        "E,1,2,,,\n": ["E", "1", "2", ""],
        "F,,,\n": ["F", "", "", ""],
        "\n": None,
        " , ,,\n": None,
        HEADER: None,
    }
    lines, expected, line = ["Chemistry\n", HEADER], [], 3
    for number, row in enumerate(ROWS):
        written = {row: row[:-1].split(",")}
        if number % 160 == 100:
            written.update([odd_lines.popitem()])
        for each, cells in written.items():
            lines.append(each)
            expected += [(line, cells)] if cells else []
            line += each.count("\n")
    assert not odd_lines
    assert rows_in(save("".join(lines).replace("\n", line_end), encoding=encoding)) == expected


def test_a_chunk_may_end_within_a_cell_or_on_a_lone_id(save):
    notes = [f'S{n},1,2,"{"a" * 20}\nb"\n' for n in range(1500)]
    assert rows_in(save(HEADER, *notes))[-1] == (3000, ["S1499", "1", "2", "a" * 20 + "\nb"])
    names = [f"{'x' * (n % 50 + 1)},,,\n" for n in range(500)]
    assert len(rows_in(save(HEADER, *ROWS, *names, ROWS[0]))) == 2001


@pytest.mark.parametrize("ending", [['X,1,2,"a\n', *ROWS[:5], 'Y,1,2,b"\n'], ['X,1,2,"cut of']])
def test_stray_quotation_marks_swallow_no_specimen(save, ending):
    with pytest.raises(InputError, match=r"line 1502 .*quotation"):
        rows_in(save(HEADER, *ROWS, *ending))


@pytest.mark.parametrize("count", [3, 1500])
@pytest.mark.parametrize("uneven", ["X1,4", "X1", "X1,4,5,6,7"])
def test_an_uneven_row_alone_is_refused_in_its_place(save, count, uneven):
    path = save(HEADER, ROWS[0], f"{uneven}\n", *ROWS[1:count], uneven)
    reader = open_matrix(path, FileOptions(), SCHEMA)
    ids, features, refused = [], [], {}
    for block in reader.file.blocks(keep_uneven=True):
        values = reader.read(block)
        for row, refusal in values.unread.items():
            refused[len(ids) + row] = refusal.message.partition(" has")[0]
            assert reader.named_values(block, row) == []
        ids += block.ids
        features += values.features.tolist()
    assert refused == {1: "Line 3", count + 1: f"Line {count + 3}"}
    assert ids == ["S0", "X1", *(f"S{n}" for n in range(1, count)), "X1"]
    good = [[n % 7 + 0.5, n % 11] for n in range(count)]
    np.testing.assert_array_equal(features, [good[0], [np.nan] * 2, *good[1:], [np.nan] * 2])
    with pytest.raises(InputError, match="line 3 has"):
        list(reader.file.blocks())


@pytest.mark.parametrize("count", [2, 1500])
@pytest.mark.parametrize(
    ("footer", "quote"),
    [
        ("end", "'end'"),
        ("\n(2 rows affected),,,\n", "'(2 rows affected)'"),
        ("-----\nPrinted by,A. Tech\n", "'-----', 'Printed by A. Tech'"),
        ("Total,12,30,\n", "'Total 12 30'"),
    ],
)
def test_lines_that_close_the_table_are_passed_over_and_quoted(save, count, footer, quote):
    sheet = open_sheet(save(HEADER, *ROWS[:count], footer))
    assert len(list(sheet.rows())) == len(list(sheet.rows())) == count
    [notice] = sheet.notices
    assert notice.endswith(f": {quote}.")


@pytest.mark.parametrize("last", ["LAB 3,,,", "X9,,,", ",5,,"])
def test_a_last_specimen_with_one_cell_filled_is_no_closing_line(save, last):
    assert len(rows_in(save(HEADER, "LAB 1,1,2,\n", "LAB 2,1,2,\n", last))) == 3


def test_a_gzipped_file_is_read_whatever_its_name_unless_it_is_cut_short(save):
    path = save(HEADER, *ROWS)
    plain, compressed = rows_in(path), gzip.compress(path.read_bytes())
    path.write_bytes(compressed)
    assert rows_in(path) == plain
    path.write_bytes(compressed[:-100])
    with pytest.raises(InputError, match="cut short"):
        rows_in(path)


def test_reading_a_file_loads_no_data_frame_library(save):
    script = (
        "import pathlib, sys; from labwatt.files.sheet import open_sheet;"
        "list(open_sheet(pathlib.Path(sys.argv[1])).rows());"
        "print(sorted({'pandas', 'polars', 'pyarrow'} & sys.modules.keys()))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, save(HEADER, *ROWS)], text=True
    )
    assert printed == "['pyarrow']\n"


@pytest.mark.parametrize("header", [HEADER, "P2030,P2040,P2060,Label\n"])
def test_a_first_accent_beyond_the_sample_is_never_garbled(save, monkeypatch, header):
    monkeypatch.setattr(text, "SAMPLE_BYTES", 3000)
    lines = [header, *["0,1,0,R\n"] * 1500, "Ö1,1,2,é\n"]
    assert rows_in(save(*lines))[-1][1] == ["Ö1", "1", "2", "é"]
    with pytest.raises(InputError, match="give its --encoding"):
        rows_in(save(*lines, encoding="cp1252"))


def test_cells_of_one_character_are_not_confused_with_cells_that_average_one(save, monkeypatch):
    monkeypatch.setattr(text, "_CHARACTERS_PER_CHUNK", 100_000)
    rows = [["S", "01+M"[n % 4], ["", "10"][n % 2], "µ"] for n in range(1500)]
    path = save(HEADER, *(",".join(cells) + "\n" for cells in rows))
    assert [cells for _, cells in rows_in(path)] == rows


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_wide_table_of_single_characters_keeps_every_cell(save, separator, line_end):
    rows = np.random.default_rng(0).choice(["0", "1", "2", "", " "], (1500, 48)).tolist()
    for number, cells in enumerate(rows):
        cells[7] = f"S{number}"
    rows[300][0], rows[500][47], rows[700][5], rows[900][9] = "10", "NA", "é", '"1"'
    rows[1100][10:30] = ["12"] * 20
    header = [f"Gene{number}" for number in range(48)]
    path = save(*(separator.join(cells) + line_end for cells in (header, *rows)))
    assert rows_in(path) == [
        (line, [cell.strip(' "') for cell in cells]) for line, cells in enumerate(rows, 2)
    ]


def test_a_cell_that_moves_to_the_next_row_of_a_wide_table_is_noticed(save):
    rows = [["1"] * 32 for _ in range(1500)]
    rows[1201].append(rows[1200].pop())
    header = [f"Gene{number}" for number in range(32)]
    with pytest.raises(InputError, match="line 1202 has 31 cells"):
        rows_in(save(*(",".join(cells) + "\n" for cells in (header, *rows))))
