"""FastForest beside scikit-learn's random forest, and what each of its three ideas contributes.

    python -m loadtest.benchmarks.fastforest UCI_FOLDER

Every forest has 100 trees, all cores, the same matrix and the same folds. They take turns within
each fold, so that a busy machine slows them alike. Nothing is tuned.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, StratifiedKFold

from labwatt.core.arrays import Floats
from labwatt.learners.fastforest import FastForestClassifier

from .uci import Table, read_all

FOLDS = 5
ONE_FOLD_ROWS = 10_000  # From this size on, a single fold has enough test rows.
LARGE_ROWS = 4000  # From this size on, scikit-learn's fixed cost for each tree is small.
_plain = partial(FastForestClassifier, subsample=None, sample_splits=False, dynamic_subspace=False)
VARIANTS = {
    "FastForest": partial(FastForestClassifier),
    "without subbagging": partial(FastForestClassifier, subsample=None),
    "without split sampling": partial(FastForestClassifier, sample_splits=False),
    "without dynamic subspacing": partial(FastForestClassifier, dynamic_subspace=False),
    "without all three": _plain,
}


def measure(table: Table) -> Floats:
    """Returns rows of wall seconds, CPU seconds and accuracy, with a column for each forest.

    The first column is scikit-learn's.
    """
    splitter = (
        StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        if table.groups is None
        else GroupKFold(FOLDS)
    )
    folds = list(splitter.split(table.rows, table.labels, table.groups))
    if len(table.rows) >= ONE_FOLD_ROWS:
        folds = folds[:1]
    figures = np.zeros((3, 1 + len(VARIANTS)))
    for seed, (train, test) in enumerate(folds):
        rows, labels = table.rows[train], table.labels[train]
        forests = [RandomForestClassifier(n_jobs=-1, random_state=seed)] + [
            make(categorical=table.categorical, random_state=seed) for make in VARIANTS.values()
        ]
        for index in np.roll(range(len(forests)), seed):
            wall, cpu = time.perf_counter(), time.process_time()
            forests[index].fit(rows, labels)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            right = forests[index].score(table.rows[test], table.labels[test])
            figures[:, index] += wall, cpu, 100 * right
    return figures / len(folds)


def print_summary(title: str, figures: Floats) -> None:
    """Prints each forest's speed-up over scikit-learn and its accuracy, averaged over tables."""
    wall, cpu, right = figures.transpose(1, 2, 0)
    print(f"\n{title} ({len(figures)}); geometric mean of speed, mean accuracy")
    print(f"{'':28}{'wall':>8}{'CPU':>8}{'accuracy':>10}")
    for index, name in enumerate(["scikit-learn", *VARIANTS]):
        print(
            f"{name:28}{gmean(wall[0] / wall[index]):7.2f}x{gmean(cpu[0] / cpu[index]):7.2f}x"
            f"{right[index].mean():10.2f}"
        )


def main() -> None:
    """Prints a line for each table, and then the summaries."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the UCI tables")
    tables = read_all(parser.parse_args().folder)
    warnings.filterwarnings("ignore", "The least populated class")
    print("Loading compiled code", file=sys.stderr)
    FastForestClassifier(1).fit(tables[0].rows[:100], tables[0].labels[:100])

    print(f"{'':14}{'rows':>7}{'wall':>8}{'CPU':>8}{'scikit-learn':>14}{'FastForest':>12}")
    results = []
    for table in tables:
        results.append(measure(table))
        wall, cpu, right = results[-1]
        print(
            f"{table.name:14}{len(table.rows):7}{wall[0] / wall[1]:7.2f}x{cpu[0] / cpu[1]:7.2f}x"
            f"{right[0]:14.2f}{right[1]:12.2f}",
            flush=True,
        )
    figures = np.array(results)
    print_summary("All tables", figures)
    large = [len(table.rows) >= LARGE_ROWS for table in tables]
    print_summary(f"Tables of at least {LARGE_ROWS} rows", figures[large])


if __name__ == "__main__":
    main()
