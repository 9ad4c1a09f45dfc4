"""How often the rule for drift raises a false alarm, and how many days it takes to see a shift.

    python -m loadtest.benchmarks.drift DATA_FOLDER [--runs 100]

Each run draws a training set and then daily specimens from one population, with replacement.
The populations are simulated, or are the public tables in DATA_FOLDER/tables.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from pathlib import Path

import numpy as np

from labwatt.core.arrays import Flags, Floats, Matrix
from labwatt.evaluation.drift.rule import DailyShares, drift_scores
from labwatt.evaluation.drift.shares import WatchList
from labwatt.files.options import FileOptions
from labwatt.lab.bins import BinCounter, edges_of
from labwatt.lab.schema import Field, Kind, Schema
from labwatt.training.schema.bins import with_bins
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.schema.ranges import fit_ranges

from .tables import print_table
from .uci import read_arff

YEAR_DAYS, MONTH_DAYS = 365, 28
SIMULATED_ROWS = 20_000
SHIFTS = (0.25, 0.5, 0.75, 1.0, 2.0)
# Each has its file, its outcome and its positive class.
TABLES = {
    "Hepatitis C": ("hcv/hcvdat0.csv", "Category", ()),
    "Urinalysis, Kansas": ("urinalysis_kansas/PrimaryCare_Deidentified.txt", "UCX_abnormal", ()),
    "Urinalysis, Mindanao": ("urinalysis_mindanao/urinalysis_tests.csv", "Diagnosis", ()),
    "MRSA": ("mrsa_maldi_cgmh/train.csv", "Label", ("R",)),
}

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Population:
    """The specimens that training and service both draw from."""

    name: str
    schema: Schema
    rows: Matrix

    def draw(self, specimens: int) -> Matrix:
        """Returns some specimens, drawn with replacement."""
        return self.rows[random.integers(len(self.rows), size=specimens)]


@dataclass(frozen=True)
class Laboratory:
    """A population, with the size of the training set and of a day's work."""

    population: Population
    training_rows: int = 500
    a_day: int = 50
    # Without bins, the bundle is like one of the first release.
    has_bins: bool = True

    def columns(self) -> list[str]:
        """Returns the cells that describe this laboratory in a table."""
        name = self.population.name + ("" if self.has_bins else ", percentiles only")
        sizes = len(self.population.schema.fields), self.training_rows, self.a_day
        return [name, *(f"{size:,}" for size in sizes)]

    def alarms(self, shifts: Floats) -> tuple[Flags, Flags]:
        """Says for each day whether any field is named, and whether the first one is.

        The first field moves by that day's entry in `shifts`.
        """
        training = self.population.draw(self.training_rows)
        schema = fit_ranges(self.population.schema, training)
        fields = (with_bins(schema, training) if self.has_bins else schema).fields
        edges, counts_by_day = list(map(edges_of, fields)), {}
        for day, shift in enumerate(shifts):
            specimens, counter = self.population.draw(self.a_day), BinCounter(edges)
            specimens[:, 0] += shift
            counter.add(specimens)
            counts = np.fromiter(chain([self.a_day], *counter.counts()), np.int64)
            counts_by_day[date(2030, 1, 1) + timedelta(day)] = counts
        watched = WatchList(fields)
        drifted = drift_scores(DailyShares.of(watched, counts_by_day)) >= 1
        of_first = [share.field is fields[0] for share in watched.shares]
        return drifted.max(axis=1), drifted[:, of_first].max(axis=1)


def simulated(width: int) -> Population:
    """Returns independent fields of standard deviation 1. Only ranks matter to the rule."""
    fields = tuple(Field(name=f"marker {n}", kind="number") for n in range(width))
    rows = random.normal(size=(SIMULATED_ROWS, width)).astype(np.float32)
    return Population("Simulated", Schema(fields=fields), rows)


def public_tables(folder: Path) -> Iterator[Population]:
    """Yields the public tables, with their ties, words, gaps and correlations."""
    for name, (file, target, positive) in TABLES.items():
        path = folder / "tables" / file
        data = learn_dataset(path, FileOptions(), target=target, positive=positive).dataset
        yield Population(name, data.schema, data.features)
    thyroid, fields = read_arff(folder / "tables/thyroid_garvan/sick.arff"), []
    for column, values in enumerate(thyroid.rows.T):
        codes = range(int(np.nanmax(values)) + 1) if column in thyroid.categorical else ()
        words = tuple(f"word {code}" for code in codes)
        kind: Kind = "category" if words else "number"
        fields.append(Field(name=f"field {column}", kind=kind, words=words, required=False))
    yield Population("Thyroid", Schema(fields=tuple(fields)), thyroid.rows)


def false_alarms(laboratory: Laboratory, runs: int, shift: float = 0.0) -> list[str]:
    """Returns the share of years with any alarm, and the share of days with one."""
    years = np.array([laboratory.alarms(np.full(YEAR_DAYS, shift))[0] for _ in range(runs)])
    return [*laboratory.columns(), f"{years.any(axis=1).mean():.0%}", f"{years.mean():.2%}"]


def days_to_see(laboratory: Laboratory, shift: float, runs: int) -> str:
    """Returns the median and the 90th percentile of the days until a shifted field is named."""
    shifts, delays = np.repeat([0, shift], [MONTH_DAYS, 2 * MONTH_DAYS]), []
    for _ in range(runs):
        named = laboratory.alarms(shifts)[1][MONTH_DAYS:]
        delays.append(int(named.argmax()) + 1 if named.any() else np.inf)
    median, slow = np.quantile(delays, [0.5, 0.9], method="higher")
    if np.isinf(slow):
        return f"seen in {np.isfinite(delays).mean():.0%}"
    return f"{median:.0f} ({slow:.0f})"


def main() -> None:
    """Prints the false alarms in a year, and then the days that shifts take to be seen."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    runs, narrow, wide = arguments.runs, simulated(10), simulated(300)
    usual, busy = Laboratory(narrow), Laboratory(narrow, 5_000, 5_000)
    released = Laboratory(narrow, has_bins=False)
    header = ["Specimens", "Fields", "Training rows", "A day"]

    quiet = [usual, Laboratory(narrow, 100), Laboratory(narrow, 500, 5_000), busy]
    quiet += [Laboratory(wide), released, Laboratory(narrow, 100, has_bins=False)]
    quiet += map(Laboratory, public_tables(arguments.data))
    rows = [false_alarms(laboratory, runs) for laboratory in quiet]
    rows.append(["Simulated, one field off by 0.1 SD", *false_alarms(busy, runs, 0.1)[1:]])
    print_table([*header, "Years with an alarm", "Days with one"], rows)

    rows = []
    for laboratory in usual, Laboratory(narrow, a_day=10), busy, Laboratory(wide), released:
        rows.append([*laboratory.columns(), *(days_to_see(laboratory, by, runs) for by in SHIFTS)])
    print_table([*header, *(f"{shift:g} SD" for shift in SHIFTS)], rows)


if __name__ == "__main__":
    main()
