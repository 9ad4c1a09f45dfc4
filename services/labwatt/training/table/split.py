"""Decides which rows train the models and which give the reported figures."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.errors import InputError
from labwatt.evaluation.arrays import Flags, Integers
from labwatt.lab.dataset import Dataset
from labwatt.lab.names import fold
from labwatt.lab.times import read_times
from labwatt.training.family import Rows
from labwatt.training.folds import deal_folds
from labwatt.training.progress import Progress
from labwatt.training.table.options import EvaluationOptions

# One part in so many is held out.
HOLD_OUT_PARTS = 4
LEAST_HELD_OUT_PER_CLASS = 100
LEAST_TRAINING_PER_CLASS = 5


@dataclass(frozen=True)
class Split:
    training: Rows
    # Training rows with the same number stay in one fold.
    groups: Integers
    # None when the figures come from nested cross-validation of the training rows.
    held_out: Rows | None
    # For the rows that the figures come from, which values came with a unit.
    unit_certain: Flags
    description: str


def split_rows(
    data: Dataset, test: Dataset | None, options: EvaluationOptions, folds: int, progress: Progress
) -> Split:
    rows, groups = _rows_of(data), _groups_of(data, options.group, progress)
    _require_every_class(rows, data, "in the file")
    if test is not None:
        kept, held_out = ~_shared_with(test, data, options.group, progress), _rows_of(test)
        source, unit_certain = "a separate test file", test.unit_certain
    elif options.latest:
        newest = _newest(data, options.latest)
        kept, held_out = ~np.isin(groups, groups[newest]), rows.take(newest)
        if earlier := int((~kept & ~newest).sum()):
            progress.notice(f"Left out {earlier:,} earlier rows of the held-out patients.")
        source, unit_certain = f"the newest rows by {options.latest}", data.unit_certain[newest]
    elif np.bincount(rows.labels).min() >= HOLD_OUT_PARTS * LEAST_HELD_OUT_PER_CLASS:
        kept = deal_folds(rows.labels, groups, HOLD_OUT_PARTS) != 0
        held_out = rows.take(~kept)
        source, unit_certain = "a stratified hold-out", data.unit_certain[~kept]
    else:
        method = f"nested {folds}-fold cross-validation of {len(rows):,} specimens"
        return Split(rows, groups, None, data.unit_certain, _described(method, options.group))

    _require_every_class(rows.take(kept), data, f"left to train on beside {source}")
    _check_held_out(held_out, data, source, progress)
    method = f"{source} ({len(held_out):,} specimens), which training never saw"
    description = _described(method, options.group)
    return Split(rows.take(kept), groups[kept], held_out, unit_certain, description)


def _described(method: str, group: str | None) -> str:
    return f"Figures are from {method}{f', with each {group} kept on one side' if group else ''}."


def _rows_of(data: Dataset) -> Rows:
    sizes = (len(field.words) if field.kind == "category" else 0 for field in data.schema.fields)
    return Rows(data.features, data.labels, len(data.target.classes), tuple(sizes))


def _groups_of(data: Dataset, column: str | None, progress: Progress) -> Integers:
    """Rows that would flatter a model if it trained on one and were tested on another."""
    if column:
        return _numbered([fold(name) for name in data.side[column]])
    groups = _numbered(data.ids)
    what = "an id"
    if groups.max() + 1 == len(groups) and _rows_are_distinctive(data.features):
        groups, what = _numbered([row.tobytes() for row in data.features]), "every value"
    if repeats := len(groups) - groups.max() - 1:
        progress.notice(f"{repeats:,} rows share {what} with another, and stay on its side.")
    return groups


def _numbered(keys: list[str] | list[bytes]) -> Integers:
    """Equal keys get equal numbers, counted from 0. A blank equals nothing."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key or row, len(numbers)) for row, key in enumerate(keys)])


def _rows_are_distinctive(features: NDArray[np.float32]) -> bool:
    """Whether two equal rows are likelier a copy than two patients with the same few results."""
    shares = (np.unique(column, return_counts=True)[1] / len(column) for column in features.T)
    chance_of_a_match = np.prod([np.square(share).sum() for share in shares])
    return bool(chance_of_a_match * len(features) ** 2 < 1)


def _shared_with(test: Dataset, data: Dataset, group: str | None, progress: Progress) -> Flags:
    shared = np.zeros(len(data.labels), bool)
    if _rows_are_distinctive(data.features):
        tested_rows = {row.tobytes() for row in test.features}
        shared |= [row.tobytes() in tested_rows for row in data.features]
    if group:
        tested_groups = set(map(fold, test.side[group])) - {""}
        shared |= [fold(name) in tested_groups for name in data.side[group]]
    if shared.all():
        raise InputError("Every training row is also in the test file: test on other specimens.")
    if shared.any():
        what = f"whose {group} or values are" if group else "that are"
        progress.notice(f"Left out {shared.sum():,} training rows {what} also in the test file.")
    return shared


def _newest(data: Dataset, column: str) -> Flags:
    times = np.array(read_times(data.side[column], column))
    start = np.quantile(times, 1 - 1 / HOLD_OUT_PARTS, method="higher")
    newest = times >= start if start > times.min() else times > start
    if not newest.any():
        raise InputError(f"Every row has the same {column}: give --latest a column that varies.")
    return np.asarray(newest)


def _require_every_class(rows: Rows, data: Dataset, where: str) -> None:
    name, count = _rarest_class(rows, data)
    if count < LEAST_TRAINING_PER_CLASS:
        raise InputError(
            f"The class {name!r} is too small, with {count} of the rows {where}: give it at least "
            f"{LEAST_TRAINING_PER_CLASS}, remove it, or merge classes with --positive A,B."
        )


def _check_held_out(rows: Rows, data: Dataset, source: str, progress: Progress) -> None:
    name, count = _rarest_class(rows, data)
    if not count:
        raise InputError(f"No specimen in {source} is {name!r}: hold out some of every class.")
    if count < LEAST_HELD_OUT_PER_CLASS:
        progress.notice(f"Only {count} held-out specimens are {name!r}, so intervals are wide.")


def _rarest_class(rows: Rows, data: Dataset) -> tuple[str, int]:
    counts = np.bincount(rows.labels, minlength=rows.classes)
    return data.target.classes[counts.argmin()], int(counts.min())
