"""The part of the serving benchmark that runs `labwatt predict` on whole files."""

import csv
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from labwatt.core.arrays import Floats

from ..predict import repeat_rows
from ..processes import Argument, measure
from . import tasks
from .calls import check_agreement
from .contestants import BASELINE, labwatt_in
from .parts import with_baseline
from .stage import Measured, Stage, Turn

ONE_ROW, MANY_ROWS, STAYS = "file of 1 row", "file of 100,000 rows", "file of 4,000 stays"


def files(stage: Stage) -> Iterator[Turn]:
    """Yields a turn for each file. It is a whole command, so starting Python counts too."""
    folder = stage.folder()
    loads = {STAYS: (tasks.ICU, stage.data / tasks.ICU_TEST)}
    for load, rows in (ONE_ROW, 1), (MANY_ROWS, 100_000):
        loads[load] = tasks.MRSA, folder / f"{rows}.csv"
        repeat_rows(stage.data / tasks.MRSA_TEST, rows, folder / f"{rows}.csv")
    for load, (task, file) in loads.items():
        if not stage.wants(load):
            continue
        answers: list[Floats] = []
        for name, store in with_baseline(stage, task).items():
            if stage.wants(load, name):
                command = labwatt_in(stage.baseline if name == BASELINE else None)
                command += ["predict", file, "--task", task, "--models", store]
                command += ["--audit-dir", stage.folder()]
                yield Turn(load, name, partial(_predict, name, command, folder / "out", answers))


def _predict(name: str, command: list[Argument], output: Path, answers: list[Floats]) -> Measured:
    """Runs the command, and exits unless it answers as the load's first run did."""
    started = time.perf_counter()
    used = measure(command, output)
    seconds = time.perf_counter() - started
    with output.open() as file:
        found = np.array([float(row["probability"] or "nan") for row in csv.DictReader(file)])
    if np.isfinite(found).mean() < 0.95:
        sys.exit(f"{name} refused many specimens: {command}")
    answers.append(found)
    check_agreement(name, found, answers[0])
    return Measured(
        used.cpu_seconds / len(found), seconds, len(found) / seconds, used.peak_megabytes
    )
