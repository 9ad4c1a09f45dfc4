"""The tasks that the serving benchmark calls, and the real specimens that it sends them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.core.arrays import Matrix
from labwatt.files.dataset import read_dataset
from labwatt.files.options import FileOptions
from labwatt.lab.guard.table import TableGuard
from labwatt.training.table.families.xgb import LeanFamily
from labwatt.training.table.family import LabelledRows
from labwatt.workflows.inputs.adapter import SpecimenInputs
from labwatt.workflows.inputs.registry import inputs_for
from labwatt.workflows.notices import Notices
from labwatt_client import Client, pb

from ..processes import Argument, run, service
from .contestants import labwatt_in
from .stage import Stage

MRSA, MRSA_GAPS, URINE, ICU, TUBERCULOSIS = "mrsa", "mrsa-gaps", "urine", "icu", "tuberculosis"
MRSA_TRAIN, MRSA_TEST = "tables/mrsa_maldi_cgmh/train.csv", "tables/mrsa_maldi_cgmh/test.csv"
ICU_TEST, TUBERCULOSIS_TEST = "vitals/physionet2012/set-b.tar.gz", "microscopy/tuberculosis/test"
LEAN = LeanFamily.name
NAMED_VALUES = 15
GAP_SHARE = 0.3


def store(stage: Stage, task: str, checkout: Path | None = None) -> Path:
    """Returns a store that holds this task alone, and trains it if no earlier run did.

    Another `checkout` of labwatt trains a store of its own.
    """
    folder = stage.work / "stores" / (f"{task}-{checkout.name}" if checkout else task)
    if not (folder / task).exists():
        print(f"Training {folder.name}", file=sys.stderr)
        arguments = *_training_arguments(stage, task), f"--task={task}", "--out", folder
        run(*arguments, program=labwatt_in(checkout))
    return folder


def _training_arguments(stage: Stage, task: str) -> list[Argument]:
    data, resistant = stage.data, ("--target=Label", "--positive=R")
    if task == MRSA:
        return ["train", data / MRSA_TRAIN, "--test", data / MRSA_TEST, *resistant]
    if task == MRSA_GAPS:
        return ["train", _half_with_gaps(stage), *resistant, f"--only={LEAN}"]
    if task == URINE:
        columns = _urine_file(stage).read_text().splitlines()[0].split("\t")
        fields = [name for name in columns if not name.startswith("UCX")]
        dropped = ",".join(["UCX_abnormal_alt", *fields[NAMED_VALUES:]])
        options = "--target=UCX_abnormal", f"--drop={dropped}", f"--only={LEAN}"
        return ["train", _urine_file(stage), *options]
    if task == ICU:
        stays = (data / ICU_TEST).with_name("set-a.tar.gz")
        outcomes = "--outcomes", stays.with_name("Outcomes-a.txt"), "--target=In-hospital_death"
        return ["train-series", stays, *outcomes]
    test = data / TUBERCULOSIS_TEST
    return ["train-detector", test.with_name("train"), "--test", test]


def _urine_file(stage: Stage) -> Path:
    return next((stage.data / "tables/urinalysis_kansas").glob("*.txt"))


def _half_with_gaps(stage: Stage) -> Path:
    """Writes MRSA's training rows with gaps in every other one, since the real rows have none."""
    table, random = pyarrow.csv.read_csv(stage.data / MRSA_TRAIN), np.random.default_rng(0)
    columns = {"Label": table["Label"]}
    for name in table.drop_columns("Label").column_names:
        gaps = (random.random(len(table)) < GAP_SHARE) & (np.arange(len(table)) % 2 == 0)
        columns[name] = pa.array(table[name].to_numpy(), mask=gaps)
    file = stage.folder() / "gaps.csv"
    pyarrow.csv.write_csv(pa.table(columns), file)
    return file


def live_bundle(stage: Stage, task: str) -> Bundle:
    """Opens the version of a task that labwatt serves."""
    models = Store(store(stage, task))
    return models.bundle(task, models.live(task).version)


def table_spec(stage: Stage, task: str) -> TableSpec:
    """Returns a table task's fields and their checks."""
    spec = live_bundle(stage, task).manifest.spec
    assert isinstance(spec, TableSpec)
    return spec


def mrsa_rows(stage: Stage, task: str, gap_share: float = 0) -> Matrix:
    """Returns the held-out MRSA rows that labwatt scores, since the peers refuse nothing."""
    spec = table_spec(stage, task)
    rows = read_dataset(stage.data / MRSA_TEST, FileOptions(), spec.inputs, spec.target).features
    rows = np.where(np.random.default_rng(1).random(rows.shape) < gap_share, np.nan, rows)
    return np.delete(rows, list(TableGuard(spec.inputs).check(rows).refusals), axis=0)


def mrsa_graph(stage: Stage, model: str) -> Path:
    """Returns the ONNX graph of one of the MRSA task's models."""
    return live_bundle(stage, MRSA).folder / "graphs" / f"{model}.onnx"


def mrsa_booster(stage: Stage) -> Path:
    """Returns the default MRSA model as XGBoost's own file, which a bundle does not keep."""
    file = stage.work / f"{LEAN}.json"
    if not file.exists():
        spec, card = table_spec(stage, MRSA), live_bundle(stage, MRSA).cards[LEAN]
        training = read_dataset(stage.data / MRSA_TRAIN, FileOptions(), spec.inputs, spec.target)
        rows = LabelledRows(training.features, training.labels, 2, (0,) * len(spec.inputs.fields))
        LeanFamily().fit(rows, card.settings).booster.save_model(file)
    return file


@contextmanager
def client(stage: Stage, task: str) -> Iterator[Client]:
    """Gives a client of a server that is not timed, for preparing a task's specimens."""
    with service("serve", store(stage, task), "--port=0") as server, Client(server.address) as api:
        yield api


def named_specimens(task: pb.Task, file: Path) -> Iterator[pb.Specimen]:
    """Yields a file's specimens with their values by name, as an integrator would send them."""
    inputs = inputs_for(task, file, FileOptions(), Notices())
    assert isinstance(inputs, SpecimenInputs)
    return inputs.named_specimens()


def whole_urines(stage: Stage) -> tuple[list[pb.Specimen], Matrix]:
    """Returns the urinalyses that have every value and are scored, by name and as packed rows."""
    spec, file = table_spec(stage, URINE), _urine_file(stage)
    rows = read_dataset(file, FileOptions(), spec.inputs, spec.target).features
    with client(stage, URINE) as api:
        specimens = list(named_specimens(api.task(URINE), file))
    assert rows.shape == (len(specimens), NAMED_VALUES)
    is_whole = np.isnan(rows).sum(axis=1) == 0
    is_whole[list(TableGuard(spec.inputs).check(rows).refusals)] = False
    return [specimens[row] for row in np.flatnonzero(is_whole)], rows[is_whole]
