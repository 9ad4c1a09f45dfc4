"""How `train` grows with the rows.

    python -m loadtest.benchmarks.scaling MRSA_FOLDER

The larger table is synthetic: copies of the real rows, with 3% of peaks changed.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from . import processes
from .processes import LABWATT, Argument

CHANGED_SHARE = 0.03


def measure(label: str, *arguments: Argument) -> None:
    """Runs a labwatt command, and prints its wall time and peak memory."""
    started = time.perf_counter()
    used = processes.measure([*LABWATT, *arguments], Path(os.devnull))
    seconds = time.perf_counter() - started
    print(f"{label:28}{seconds:7.1f} s {used.peak_megabytes:7.0f} MB", flush=True)


def multiplied(source: Path, destination: Path, times: int) -> Path:
    """Writes this many copies of a table's rows with a few peaks changed, and returns the path.

    Exact copies would be kept together in one fold, and would make the trees no larger.
    """
    header, *lines = source.read_text().splitlines()
    cells = np.array([line.split(",") for line in lines])
    random, is_peak = np.random.default_rng(0), np.array(header.split(",")) != "Label"
    with destination.open("w") as file:
        print(header, file=file)
        for _ in range(times):
            changed = (random.random(cells.shape) < CHANGED_SHARE) & is_peak
            rows = np.where(changed, random.permuted(cells, axis=0), cells)
            file.writelines(",".join(row) + "\n" for row in rows)
    return destination


def main() -> None:
    """Measures training at each size."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        scratch, train, test = Path(name), folder / "train.csv", folder / "test.csv"
        options = "--target=Label", "--positive=R", "--task=mrsa", "--test", test, "--out", scratch
        measure("train", "train", train, *options)
        measure("train --all", "train", train, *options, "--all")
        measure(
            "train, ten times the rows",
            "train",
            multiplied(train, scratch / "10.csv", 10),
            *options,
        )


if __name__ == "__main__":
    main()
