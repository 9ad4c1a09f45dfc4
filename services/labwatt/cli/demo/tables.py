"""The tables of the demo and the tutorial: real breast cytology, and synthetic urinalysis."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DIPSTICK = np.array(["neg", "trace", "1+", "2+", "3+"])
_SEDIMENT = np.array(["none", "rare", "few", "moderate", "many"])
_COUNTS = np.array(["0-2", "3-5", "6-10", "10-25", "25-50", ">50"])
_OWN_WORDS = ("Sex", "Leukocyte esterase", "Nitrite", "Bacteria", "Squamous cells")


def write_cytology(path: Path) -> None:
    """Writes the Wisconsin Diagnostic Breast Cancer data (Wolberg, Street, Mangasarian, 1995)."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    columns = dict(zip(data.feature_names, data.data.T, strict=True))
    _write(path, columns | {"diagnosis": data.target_names[data.target]})


def write_urinalysis(path: Path, count: int = 4000, seed: int = 0, first_id: int = 1) -> None:
    """Writes synthetic urinalysis results with their cultures, in a laboratory's own words."""
    _write(path, _urinalysis(count, seed, first_id))


def write_later_urinalysis(folder: Path) -> list[Path]:
    """Writes specimens to verify on, to answer, and to train a second version on."""
    october, november, year = folder / "october.csv", folder / "november.csv", folder / "year.csv"
    write_urinalysis(october, 1000, seed=1, first_id=4001)
    write_urinalysis(november, 1000, seed=3, first_id=6001)
    write_urinalysis(year, 12_000, seed=4, first_id=10_001)
    return [october, november, year]


def write_own_model(folder: Path) -> list[Path]:
    """Writes an XGBoost model that was trained outside labwatt, and specimens with its scores."""
    import pyarrow
    import xgboost

    def matrix(columns: Mapping[str, NDArray[Any]]) -> xgboost.DMatrix:
        words = {name: pyarrow.array(columns[name]).dictionary_encode() for name in _OWN_WORDS}
        table = pyarrow.table({"Age (years)": columns["Age (years)"]} | words)
        return xgboost.DMatrix(table, columns["Culture"] == "positive", enable_categorical=True)

    settings = {"objective": "binary:logistic", "max_depth": 3, "learning_rate": 0.1}
    booster = xgboost.train(settings, matrix(_urinalysis(4000, seed=5)), num_boost_round=60)
    model, scored = folder / "uti.json", folder / "scored.csv"
    booster.save_model(model)
    specimens = _urinalysis(1000, seed=6, first_id=8001)
    _write(scored, specimens | {"Score": booster.predict(matrix(specimens))})
    return [model, scored]


def write_tutorial_files(folder: Path) -> list[Path]:
    """Writes the synthetic files that the manual's examples read, and returns their paths."""
    training, today = folder / "cultures.csv", folder / "today.csv"
    write_urinalysis(training)
    unlabelled = _urinalysis(5, seed=2, first_id=5001)
    del unlabelled["Culture"]
    # A spreadsheet turns the range 10-25 into a date, which shows a refusal.
    unlabelled["WBC (/HPF)"] = np.array([*unlabelled["WBC (/HPF)"][:-1], "Oct-25"])
    _write(today, unlabelled)
    return [training, today, *write_later_urinalysis(folder), *write_own_model(folder)]


def _urinalysis(count: int, seed: int, first_id: int = 1) -> dict[str, NDArray[Any]]:
    """Draws specimens whose signs act together, so that trees beat a linear model."""
    random = np.random.default_rng(seed)
    pyuria, bacteriuria, contamination = random.normal(size=(3, count))
    female, age = random.random(count) < 0.6, random.integers(16, 95, count)
    acidity = random.choice([5, 5.5, 6, 6.5, 7, 7.5, 8], count)

    def graded(words: NDArray[np.str_], level: NDArray[np.float64]) -> NDArray[np.str_]:
        noisy = level + random.normal(0, 0.4, count)
        return words[np.digitize(noisy, np.linspace(-0.4, 1.8, len(words) - 1))]

    # Bacteria mean little in a specimen that skin has contaminated.
    score = 1.4 * pyuria + bacteriuria * np.where(contamination > 0.5, -0.4, 1.8) + 0.5 * female
    infected = score + 0.03 * np.abs(age - 50) + random.logistic(size=count) > 2.2
    glucose = np.round(random.lognormal(4.6, 0.22, count)).astype(int).astype(str)
    return {
        "Specimen ID": np.char.add("SYNTHETIC-", np.arange(first_id, first_id + count).astype(str)),
        "Age (years)": age,
        "Sex": np.where(female, "F", "M"),
        "pH": acidity,
        "Leukocyte esterase": graded(_DIPSTICK, pyuria),
        "Nitrite": np.where(bacteriuria + random.normal(0, 0.6, count) > 1, "pos", "neg"),
        "Protein": graded(_DIPSTICK, 0.4 * pyuria),
        "WBC (/HPF)": graded(_COUNTS, pyuria),
        "Bacteria": graded(_SEDIMENT, bacteriuria),
        "Squamous cells": graded(_SEDIMENT, contamination),
        "Glucose (mg/dL)": np.where(random.random(count) < 0.6, "not done", glucose),
        "Culture": np.where(infected, "positive", "negative"),
    }


def _write(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
