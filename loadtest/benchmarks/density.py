"""The density-based models on the published tasks, and `dlr-b` on a million synthetic rows.

    python -m loadtest.benchmarks.density UCI_FOLDER

Each model's penalty is chosen by cross-validation within the training rows.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from labwatt.core.arrays import Indices
from labwatt.learners.dlr import BinnedDensityLogisticClassifier, DensityLogisticClassifier
from labwatt.learners.kitchen_sinks import RandomKitchenSinksClassifier
from labwatt.learners.naive_bayes import NaiveBayesClassifier

from .uci import Table, read_adult, read_arff

Split = tuple[Indices, Indices]


def tasks(folder: Path) -> Iterator[tuple[Table, list[Split]]]:
    """Yields the splice, mushroom and adult tables, each with its splits into training and test."""
    splice = read_arff(folder / "splice.arff")
    junction = (splice.labels != splice.classes.index("N")).astype(np.intp)
    draws = StratifiedShuffleSplit(5, train_size=1000, random_state=0)
    yield replace(splice, labels=junction), list(draws.split(splice.rows, junction))

    mushroom = read_arff(folder / "mushroom.arff")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    yield mushroom, list(folds.split(mushroom.rows, mushroom.labels))

    adult, training_rows = read_adult(folder)
    yield adult, [(np.arange(training_rows), np.arange(training_rows, len(adult.rows)))]


def searches(categorical: list[int]) -> dict[str, GridSearchCV]:
    """Returns a cross-validated search of each model's main setting, by the model's name."""
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), categorical), remainder=StandardScaler()
    )
    grids = {
        "dlr-b": (BinnedDensityLogisticClassifier(categorical=categorical), "l1", [0.01, 1, 10]),
        "dlr": (DensityLogisticClassifier(categorical=categorical), "l2", [0.01, 1, 10]),
        "nb": (NaiveBayesClassifier(categorical=categorical), "max_bins", [64]),
        "rks": (RandomKitchenSinksClassifier(categorical=categorical), "gamma", [0.1, 0.5]),
        "lr": (
            make_pipeline(encode, LogisticRegression(max_iter=1000)),
            "logisticregression__C",
            [0.1, 1, 100],
        ),
    }
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return {
        name: GridSearchCV(model, {setting: values}, scoring="neg_log_loss", cv=folds)
        for name, (model, setting, values) in grids.items()
    }


def print_accuracies(table: Table, splits: list[Split]) -> None:
    """Prints each model's accuracy over the test rows of all the splits."""
    for name, search in searches(table.categorical).items():
        wrong, scored = 0, 0
        for train, test in splits:
            search.fit(table.rows[train], table.labels[train])
            wrong += int(np.sum(search.predict(table.rows[test]) != table.labels[test]))
            scored += len(test)
        print(
            f"{table.name:10}{name:7}{1 - wrong / scored:8.2%}  ({wrong} wrong of {scored})",
            flush=True,
        )


def print_scale(rows: int = 1_000_000, fields: int = 40, informative: int = 10) -> None:
    """Times `dlr-b` on a large synthetic table, and checks that it finds the fields that matter.

    The analytes are skewed and correlated, and the first few raise the risk at both extremes.
    """
    random = np.random.default_rng(0)
    normal = random.standard_normal((rows, fields), np.float32)
    normal[:, 1:] = 0.8 * normal[:, 1:] + 0.6 * normal[:, :-1]
    risk = expit(0.4 * np.square(normal[:, :informative]).sum(axis=1) - 5)
    labels = random.random(rows) < risk
    values = np.where(random.random(normal.shape, np.float32) < 0.05, np.nan, np.exp(normal))

    wall, cpu = time.perf_counter(), time.process_time()
    model = BinnedDensityLogisticClassifier().fit(values, labels)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    effects = np.array([np.ptp(table) for table in model.tables_])
    found = np.sum(np.argsort(-effects)[:informative] < informative)
    print(
        f"dlr-b on {rows:,} synthetic rows x {fields} fields: {wall:.1f} s wall, {cpu:.1f} s CPU; "
        f"{found} of its {informative} strongest fields are the informative ones"
    )


def main() -> None:
    """Runs the synthetic table and then the published ones."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the UCI tables")
    folder = parser.parse_args().folder
    print_scale()
    for table, splits in tasks(folder):
        print_accuracies(table, splits)


if __name__ == "__main__":
    main()
