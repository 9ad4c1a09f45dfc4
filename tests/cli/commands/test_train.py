import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from labwatt import train
from labwatt.bundle.store import Store
from labwatt.training.table.family import all_families
from tests.support import urine
from tests.support.servers import failure, labwatt


def test_every_family_learns_and_those_that_hold_patients_are_only_reported(trained):
    cards, report = trained.bundle.cards, trained.bundle.report_path.read_text()
    assert all_families().keys() - cards.keys() == {"knn", "svm"}
    assert "knn" in report and "svm" in report
    for card in cards.values():
        assert card.figures["auroc"].low > 0.6, card.name
        assert card.figures["ppv_at_prevalence"].value < card.figures["ppv"].value
    assert {name for name, card in cards.items() if card.explainable} == {
        "lr",
        "nb",
        "dlr",
        "dlr-b",
    }
    assert "Is each known before the result?" in trained.notices
    assert "http" not in report.replace("http://www.w3.org", "").replace("http-equiv", "")


def test_only_fields_that_training_usually_had_are_required(trained):
    required = {field.name: field.required for field in trained.bundle.manifest.spec.inputs.fields}
    assert required["Nitrite"] and not required["Glucose"]


def test_models_and_profile(trained, tmp_path):
    store = shutil.copytree(trained.store, tmp_path / "models")
    before = json.loads(labwatt("models", store, "--json").stdout)
    labwatt("profile", store, "--quick", "--joules-per-cpu-second=2760")
    after = json.loads(labwatt("models", store, "--json").stdout)
    assert [row["model"] for row in before if row["default"]] == [
        trained.bundle.manifest.default_model
    ]
    assert all(new["joules"] > 50 * old["joules"] for old, new in zip(before, after, strict=True))


def test_the_test_files_outcomes_change_nothing_but_the_figures(trained, tmp_path):
    other = urine.rewrite(
        Path(shutil.copy(trained.test, tmp_path)),
        lambda n, row: row | {"Culture": ("negative", "positive")[n % 2]},
    )
    urine.train(urine.write(tmp_path / "train.csv"), tmp_path, "--test", other, "--only=xgb")
    again, first = Store(tmp_path).bundle(urine.TASK, "1").model("xgb"), trained.bundle.model("xgb")
    assert (again.graph, again.card.cutoff) == (first.graph, first.card.cutoff)
    assert again.card.figures != first.card.figures


def test_a_cutoff_for_sensitivity_and_a_second_version(tmp_path):
    file = urine.write(tmp_path / "a.csv")
    urine.train(file, tmp_path, "--only=lr")
    output = urine.train(file, tmp_path, "--only=lr", "--sensitivity=0.95").stdout
    youden, sensitive = (Store(tmp_path).bundle(urine.TASK, v).cards["lr"] for v in "12")
    assert youden.figures["sensitivity"].high < 0.9 < sensitive.figures["sensitivity"].value
    assert f"labwatt promote {tmp_path} urine 2" in output


def test_many_classes_with_names_that_stay_text(tmp_path):
    names = {"neg": "<script>", "trace": "=1+1"}

    def three(_, row):
        grade = row.pop("Leukocyte esterase")
        return row | {"Culture": names.get(grade, "other")}

    file = urine.rewrite(urine.write(tmp_path / "a.csv", 400), three)
    urine.train(
        file,
        tmp_path,
        "--only=lr,xgb,rf,nn5-int8,dlr-b",
        "--predictions",
        tmp_path / "held-out.csv",
    )
    bundle = Store(tmp_path).bundle(urine.TASK, "1")
    assert all(card.figures["auroc"].low > 0.6 for card in bundle.cards.values())
    assert "<script>" not in bundle.report_path.read_text()
    held_out = urine.rows_of((tmp_path / "held-out.csv").read_text())
    assert {row["truth"] for row in held_out} == {"<script>", "'=1+1", "other"}
    shares = [float(cell) for name, cell in held_out[0].items() if "probability:lr:" in name]
    assert len(shares) == 3 and sum(shares) == pytest.approx(1)

    rows = urine.rows_of(
        labwatt("predict", file, "--task=urine", "--models", tmp_path, "--details").stdout
    )
    assert {row["label"] for row in rows} == {"<script>", "'=1+1", "other"}
    shares = [float(cell) for name, cell in rows[0].items() if name.startswith("probability:")]
    assert (sum(shares), max(shares)) == pytest.approx((1, float(rows[0]["probability"])))


# No file may grow past this size, which is more than schema.toml and less than the report.
_MOST_FILE_BYTES = 10_000
_LABWATT_WITH_LITTLE_ROOM = f"""
import resource, signal, sys
from labwatt.cli.main import main

sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv.pop(1)))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({_MOST_FILE_BYTES}, {_MOST_FILE_BYTES}))
main()
"""


@pytest.fixture
def store(tmp_path):
    """A store with one version, beside the table that it was trained on."""
    table, folder = urine.write(tmp_path / "a.csv"), tmp_path / "models"
    train(table, target="Culture", task=urine.TASK, out=folder, quick=True, only="lr")
    return folder


def train_with_little_room(store, on_overflow, *options):
    """The write that passes the limit fails under SIG_IGN, and kills the process under SIG_DFL."""
    arguments = urine.train_arguments(store.parent / "a.csv", store, "--only=lr", *options)
    command = [sys.executable, "-c", _LABWATT_WITH_LITTLE_ROOM, on_overflow, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_training_that_is_killed_while_it_writes_adds_no_version(store):
    before = contents(store / urine.TASK)
    assert train_with_little_room(store, "SIG_DFL").returncode == -signal.SIGXFSZ
    [half_written] = store.glob(".*/*/report.html")
    assert half_written.stat().st_size == _MOST_FILE_BYTES
    assert contents(store / urine.TASK) == before
    assert Store(store).tasks() == [urine.TASK]


@pytest.mark.parametrize("what", ["new version", "predictions"])
def test_a_full_disk_gives_one_sentence_and_leaves_nothing(store, what):
    before = contents(store.parent)
    options = ["--predictions", store.parent / "held-out.csv"] if what == "predictions" else []
    result = train_with_little_room(store, "SIG_IGN", *options)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith(f"labwatt: The {what} cannot be written to")
    assert contents(store.parent) == before


def test_a_mistake_is_one_sentence(tmp_path):
    arguments = urine.train_arguments(urine.write(tmp_path / "a.csv", 100), tmp_path, "--seed=-1")
    assert failure(*arguments).startswith("labwatt: --seed: ")
