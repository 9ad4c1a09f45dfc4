"""`labwatt.predict`, as a notebook calls it."""

import asyncio
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import labwatt
from labwatt.workflows import frames
from tests.support import servers
from tests.support.bundles import TASK, probability
from tests.support.released import RELEASED, released_store

COLUMNS = {
    "id": ["S1", "S2", "S3", "S4"],
    "wbc": [12.0, 5000.0, 3.0, 40.0],
    "ph": [6.0, 6.0, None, 7.0],
    "nitrite": ["positive", "negative", "negative", "perhaps"],
    "ward": ["A", "B", "A", "C"],
}
EXPECTED = [probability(row=(12, 6, 1)), None, probability(row=(3, 0, 0)), None]


@pytest.fixture(scope="module")
def server(store):
    with servers.serving(store) as service:
        yield service.address


@pytest.fixture
def file(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(tmp_path / "today.csv", index=False)
    return tmp_path / "today.csv"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_result_is_the_kind_of_frame_that_was_given(store, make, capfd):
    given = make(COLUMNS)
    result = labwatt.predict(given, task=TASK, models=store)
    assert type(result) is type(given)
    columns = pa.table(result).to_pydict()
    assert columns["id"] == COLUMNS["id"]
    assert columns["probability"] == pytest.approx(EXPECTED)
    assert columns["missing_fields"] == [None, None, "ph", None]
    assert [bool(each) for each in columns["refusal"]] == [False, True, False, True]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("index", [[7, 7, 2, 0], ["d", "c", "b", "a"]])
def test_a_pandas_index_is_kept_even_past_an_empty_row(store, index):
    given = pd.DataFrame(COLUMNS, index=index)
    given.iloc[1] = None
    result = labwatt.predict(given, task=TASK, models=store).dropna(subset="probability")
    assert list(result.index) == [index[0], index[2]]
    assert list(result["id"]) == ["S1", "S3"]


def test_a_path_gives_the_commands_columns(store, file, monkeypatch):
    printed = servers.labwatt("predict", file, "--task", TASK, "--models", store, "--details")
    expected = pd.read_csv(io.StringIO(printed.stdout), dtype={"version": str})
    result = labwatt.predict(str(file), task=TASK, models=str(store), details=True)
    assert list(result.columns) == list(expected.columns)
    varying = ["joules", "extreme_fields"]
    pd.testing.assert_frame_equal(result.drop(columns=varying), expected.drop(columns=varying))
    assert result.attrs["notices"] == printed.stderr.splitlines()

    monkeypatch.setattr(frames, "find_spec", lambda _: None)
    assert isinstance(labwatt.predict(file, task=TASK, models=store), pa.Table)


def test_a_row_with_a_cell_too_few_is_refused_in_its_place(store, tmp_path):
    lines = ["id,wbc,ph,nitrite", "S1,12,6,positive", "S2,6,positive", "S3,12,6,positive"]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    result = labwatt.predict(tmp_path / "a.csv", task=TASK, models=store)
    assert list(result["probability"].isna()) == [False, True, False]
    assert result["refusal"][1].startswith("Line 3 has 3 cells")
    assert "Refused 1 of 3" in result.attrs["notices"][0]


def test_paths_may_start_from_the_home_folder(store, file, monkeypatch):
    monkeypatch.setenv("HOME", str(file.parent))
    (file.parent / "store").symlink_to(store)
    assert len(labwatt.predict("~/today.csv", task=TASK, models="~/store")) == 4


def test_a_server_gives_the_same_table(store, server, file):
    options = {"task": TASK, "model": "lr", "explain": True, "details": True}
    local = labwatt.predict(file, models=store, **options).drop(columns="joules")
    served = labwatt.predict(file, server=server, **options).drop(columns="joules")
    pd.testing.assert_frame_equal(local, served)
    assert local["contribution:nitrite"][0] == 1.5


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_notices_are_kept_and_printed_on_request(store, make, capsys):
    result = labwatt.predict(make(COLUMNS), task=TASK, models=store, version=2, verbose=True)
    notices = result.attrs["notices"]
    assert capsys.readouterr().err.splitlines() == notices
    for words in "This is a trial", "'ward'", "Refused 2 of 4", "no value in 1 of 4":
        assert sum(words in notice for notice in notices) == 1
    assert all(result["trial"])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"task": "sepsis"}, labwatt.NotFoundError),
        ({"task": TASK, "min_auroc": 0.99}, labwatt.NoRouteError),
        ({"task": TASK, "min_auroc": 2}, labwatt.InputError),
        ({"task": TASK, "model": "\udc80"}, labwatt.InputError),
        ({"task": TASK, "hourly": True}, labwatt.InputError),
    ],
)
def test_the_error_is_the_same_with_and_without_a_server(store, server, file, options, error):
    for where in {"models": store}, {"server": server}:
        with pytest.raises(error):
            labwatt.predict(file, **where, **options)


def test_other_mistakes_raise_our_errors_too(store, file):
    with pytest.raises(labwatt.UnavailableError, match="No labwatt server"):
        labwatt.predict(file, task=TASK, server=f"127.0.0.1:{servers.free_port()}")
    with pytest.raises(labwatt.InputError, match="token"):
        labwatt.predict(file, task=TASK, server="127.0.0.1:1", token_file=file.with_name("token"))
    for table in file.with_name("absent.csv"), [1, 2], pd.DataFrame(COLUMNS).head(0):
        with pytest.raises(labwatt.InputError):
            labwatt.predict(table, task=TASK, models=store)


def test_it_works_in_an_event_loop_and_in_threads(store, file):
    def first_probability(_=None):
        return labwatt.predict(file, task=TASK, models=store)["probability"][0]

    async def in_a_notebook():
        return first_probability()

    with ThreadPoolExecutor(2) as pool:
        found = [asyncio.run(in_a_notebook()), *pool.map(first_probability, range(2))]
    assert found == pytest.approx([EXPECTED[0]] * 3)


def test_importing_labwatt_loads_no_library_and_a_trial_prints_nothing(store, file):
    script = f"""
import sys, labwatt
assert not {{"numpy", "pydantic", "grpc", "pyarrow"}} & sys.modules.keys()
labwatt.predict({str(file)!r}, task={TASK!r}, models={str(store)!r}, version=2)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")


def test_stays_in_a_frame_give_a_row_for_each_stay_or_hour(tmp_path):
    where = {"task": "ward", "models": released_store(tmp_path)}
    file = RELEASED / "inputs/stays.csv"
    stays = pd.read_csv(file)
    by_stay = labwatt.predict(stays, **where).set_index("id")["probability"]
    assert list(by_stay) == list(labwatt.predict(file, **where)["probability"])
    hourly = labwatt.predict(stays, hourly=True, **where)
    assert len(hourly) > len(by_stay) == hourly["joules"].count()
    assert hourly.groupby("id")["probability"].last().to_dict() == by_stay.to_dict()


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pa.record_batch])
def test_a_frame_with_no_index_has_each_answer_at_its_specimens_position(store, make):
    given = make({name: [None, *cells[:2], None, *cells[2:]] for name, cells in COLUMNS.items()})
    columns = pa.table(labwatt.predict(given, task=TASK, models=store)).to_pydict()
    assert columns["id"] == [None, "S1", "S2", None, "S3", "S4"]
    assert columns["probability"] == pytest.approx([None, *EXPECTED[:2], None, *EXPECTED[2:]])
    assert columns["refusal"][:2] == ["This row holds no specimen.", None]


def test_a_first_column_with_no_heading_is_not_dropped_in_silence(store, file):
    file.write_text(file.read_text().removeprefix("id"))
    result = labwatt.predict(file, task=TASK, models=store)
    assert list(result["id"]) == ["1", "2", "3", "4"]
    assert any("head it 'Specimen ID'" in notice for notice in result.attrs["notices"])


def test_a_version_may_be_a_number_from_a_frame(store, file):
    result = labwatt.predict(file, task=TASK, models=store, version=pd.Series([1, 2]).max())
    assert set(result["version"]) == {"2"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.LazyFrame(COLUMNS), "collect"),
        ("~$today.xlsx", "is no file"),
        (pd.DataFrame(COLUMNS).astype({"ph": ">f8"}), "column of a type"),
    ],
)
def test_what_is_nearly_a_table_is_told_what_to_do(store, table, message):
    with pytest.raises(labwatt.InputError, match=message):
        labwatt.predict(table, task=TASK, models=store)
