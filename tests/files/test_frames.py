"""A data frame or a Parquet file gives the cells that a CSV file would."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import open_sheet
from labwatt.files.source import as_source, checksum_of
from labwatt.files.specimen_file import open_specimens


def table_in(table, **options):
    sheet = open_sheet(as_source(table), FileOptions(**options))
    return [sheet.header, *(cells for _, cells in sheet.rows())]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([12345678901.0, np.nan], ["12345678901", ""]),
        (np.float32([5.4, 1e-7]), ["5.4", "0.0000001"]),
        (pd.array([7, pd.NA], "Int64"), ["7", ""]),
        (pd.array([True, pd.NA], "boolean"), ["True", ""]),
        (pd.Categorical([" 2+", None]), ["2+", ""]),
        (pd.to_datetime(["2024-01-31 08:30", None]), ["2024-01-31 08:30:00", ""]),
        ([datetime.date(2024, 1, 31), None], ["2024-01-31", ""]),
        ([Decimal("1E+2"), pd.NA], ["100", ""]),
        (["<5", 7.0], ["<5", "7"]),
        ([True, 2.5], ["True", "2.5"]),
        ([None, None], ["", ""]),
        (pd.arrays.SparseArray([1.5, np.nan]), ["1.5", ""]),
    ],
)
def test_a_pandas_column_reads_as_text(values, texts):
    frame = pd.DataFrame({"ID": ["S1", "S2"], "Value": values})
    assert table_in(frame) == [["ID", "Value"], ["S1", texts[0]], ["S2", texts[1]]]


@pytest.mark.parametrize(
    ("values", "dtype", "texts"),
    [
        ([5.4, float("nan")], pl.Float32, ["5.4", ""]),
        (["neg", None], pl.Categorical, ["neg", ""]),
        ([None, "neg"], pl.Enum(["pos", "neg"]), ["", "neg"]),
        ([None, None], pl.Null, ["", ""]),
        ([[1, 2], None], pl.List(pl.Int8), ["[1, 2]", ""]),
    ],
)
def test_a_polars_column_and_its_parquet_file_read_as_text(tmp_path, values, dtype, texts):
    frame = pl.DataFrame({"ID": ["S1", "S2"], "Value": pl.Series(values, dtype=dtype)})
    frame.write_parquet(path := tmp_path / "export.parquet")
    expected = [["ID", "Value"], ["S1", texts[0]], ["S2", texts[1]]]
    assert table_in(frame) == table_in(path) == expected


def test_headings_may_be_numbers_repeated_or_in_two_levels():
    assert table_in(pd.DataFrame([[1, 2, 3]], columns=[2030, "Na", "Na"]))[0] == [
        "2030",
        "Na",
        "Na",
    ]
    assert table_in(pd.DataFrame({("ID", ""): [1], ("Na", "(mM)"): [2]}))[0] == ["ID", "Na (mM)"]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index(["a", "b"], name="ID"), [["ID", "Na"], ["a", "140"], ["b", "135"]]),
        (pd.RangeIndex(7, 9, name="ID"), [["ID", "Na"], ["7", "140"], ["8", "135"]]),
        (pd.Index([9, 4]), [["Na"], ["140"], ["135"]]),
    ],
)
def test_an_index_is_a_column_only_if_it_has_a_name(tmp_path, index, expected):
    frame = pd.DataFrame({"Na": [140, 135]}, index)
    frame.to_parquet(path := tmp_path / "export.parquet")
    assert table_in(frame) == table_in(path) == expected


def test_a_long_frame_keeps_each_rows_position_as_its_line(tmp_path):
    values = np.arange(45_000.0)
    values[[3, 30_000]] = np.nan
    frame = pd.DataFrame({"Na": values % 100})
    frame.to_parquet(path := tmp_path / "export.parquet")
    expected = [(row + 2, [str(row % 100)]) for row in range(45_000) if row not in (3, 30_000)]
    assert list(open_sheet(as_source(frame)).rows()) == list(open_sheet(path).rows()) == expected


def test_a_number_is_not_mistaken_when_the_text_has_decimal_commas():
    assert table_in(pd.DataFrame({"a": [4.125], "b": ["5,4"]}), decimal="comma")[1][0] == "4,125"


def test_outcomes_in_a_frame_join_ids_that_pandas_made_floats():
    specimens = pl.DataFrame({"ID": [11, 12], "Na": [140, 135]})
    options = FileOptions(outcomes=pd.DataFrame({"ID": [12, None], "Culture": ["pos", "neg"]}))
    file = open_specimens(as_source(specimens), options, {})
    assert file.outcomes("Culture", options) == ["", "pos"]


def test_a_stream_that_can_be_read_only_once_is_kept():
    source = as_source(pa.table({"Na": [140]}).to_reader())
    assert table_in(source) == table_in(source) == [["Na"], ["140"]]


def test_a_frames_checksum_depends_only_on_its_cells():
    frames = [pd.DataFrame({"Na": [140.0]}), pl.DataFrame({"Na": [140]}), pl.DataFrame({"Na": [1]})]
    first, same, other = (checksum_of(as_source(frame)) for frame in frames)
    assert first == same != other


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"Na": [140]}, "dict is not a table"),
        (pd.Series([140]), "not a table"),
        (pl.Series([140]), "not a table"),
        (pd.DataFrame(), "is empty"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        table_in(table)


def test_a_parquet_file_that_is_cut_short_is_refused(tmp_path):
    pl.DataFrame({"Na": [140]}).write_parquet(path := tmp_path / "export.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged Parquet"):
        table_in(path)
