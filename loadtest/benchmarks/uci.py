"""The UCI tables as matrices: numbers as they are, categories as codes, NaN for missing."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import arff

from labwatt.core.arrays import Indices, Matrix

_GROUP = "Speaker Number"  # In `vowel`, a speaker's rows belong on one side of a split.
_NOT_FIELDS = {"Instance_name", "Train or Test", "TBG", _GROUP}
_ADULT_CATEGORIES = [1, 3, 5, 6, 7, 8, 9, 13]


@dataclass(frozen=True)
class Table:
    """A table for a classifier. `categorical` lists the columns that hold codes."""

    name: str
    rows: Matrix
    labels: Indices
    classes: list[str]
    categorical: list[int]
    groups: Indices | None = None


def read_arff(path: Path) -> Table:
    """Reads an ARFF file whose last field is the class."""
    records, header = arff.loadarff(path)

    def column(name: str) -> Matrix:
        kind, words = header[name]
        if kind == "numeric":
            return np.asarray(records[name], np.float32)
        codes = {word.encode(): code for code, word in enumerate(words)}
        return np.array([codes.get(word, np.nan) for word in records[name]], np.float32)

    *fields, target = (name for name in header.names() if name not in _NOT_FIELDS)
    return Table(
        path.stem,
        np.column_stack([column(name) for name in fields]),
        column(target).astype(np.intp),
        list(header[target][1]),
        [index for index, name in enumerate(fields) if header[name][0] == "nominal"],
        column(_GROUP).astype(np.intp) if _GROUP in header.names() else None,
    )


def read_adult(folder: Path) -> tuple[Table, int]:
    """Returns both files as one table, and how many of its first rows are the training set."""

    def records(name: str) -> list[list[str]]:
        lines = (folder / name).read_text().splitlines()
        return [cells for cells in csv.reader(lines, skipinitialspace=True) if len(cells) > 1]

    training = records("adult.data")
    *fields, target = np.array(training + records("adult.test")).T
    columns = [
        np.where(cells == "?", np.nan, np.unique(cells, return_inverse=True)[1])
        if index in _ADULT_CATEGORIES
        else cells.astype(float)
        for index, cells in enumerate(fields)
    ]
    rows = np.column_stack(columns).astype(np.float32)
    labels = np.char.startswith(target, ">").astype(np.intp)
    return Table("adult", rows, labels, ["<=50K", ">50K"], _ADULT_CATEGORIES), len(training)


def read_all(folder: Path) -> list[Table]:
    """Returns every table in the folder."""
    return [read_adult(folder)[0], *(read_arff(path) for path in sorted(folder.glob("*.arff")))]
