"""Decides which rows train the models and which give the reported figures."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from labwatt.bundle.fingerprint import hash_of
from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.files.dataset import Dataset
from labwatt.files.identifiers import filled_down
from labwatt.files.times import read_times
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.training.folds import deal_folds
from labwatt.training.overlap import Identities, apart_from_test
from labwatt.training.patients import linked, with_a_patient
from labwatt.training.table.family import Rows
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
    # For the same rows, a number for each one's patient.
    patients: Integers
    description: str
    # The held-out rows with a cell that cannot be read.
    unread: dict[int, Refusal] = field(default_factory=dict)


def split_rows(
    data: Dataset, test: Dataset | None, options: EvaluationOptions, folds: int, progress: Progress
) -> Split:
    """Holds rows out as the options say, with each patient on one side."""
    data = _identified(data, "rows", progress)
    rows, groups = _rows_of(data), _groups_of(data, progress)
    group = data.patient_column
    _require_every_class(rows, data, "in the file")
    if test is not None:
        test = _identified(test, "test rows", progress)
        group = group if test.patient_column else ""
        kept, held_out = _apart_from_test(data, test, progress), _rows_of(test)
        source, unit_certain = "a separate test file", test.unit_certain
        patients = linked(test.patients)
    elif options.latest:
        newest = _newest(data, options.latest)
        kept, held_out = ~np.isin(groups, groups[newest]), rows.take(newest)
        if earlier := int((~kept & ~newest).sum()):
            progress.notice(f"Left out {earlier:,} earlier rows of the held-out patients.")
        source, unit_certain = f"the newest rows by {options.latest}", data.unit_certain[newest]
        patients = groups[newest]
    elif np.bincount(rows.labels).min() >= HOLD_OUT_PARTS * LEAST_HELD_OUT_PER_CLASS:
        kept = deal_folds(rows.labels, groups, HOLD_OUT_PARTS) != 0
        held_out = rows.take(~kept)
        source, unit_certain = "a stratified hold-out", data.unit_certain[~kept]
        patients = groups[~kept]
    else:
        method = f"nested {folds}-fold cross-validation of {len(rows):,} specimens"
        return Split(rows, groups, None, data.unit_certain, groups, _described(method, group))

    _require_every_class(rows.take(kept), data, f"left to train on beside {source}")
    _check_held_out(held_out, data, source, progress)
    method = f"{source} ({len(held_out):,} specimens), which training never saw"
    unread = test.unread if test else {}
    description = _described(method, group)
    return Split(
        rows.take(kept), groups[kept], held_out, unit_certain, patients, description, unread
    )


def _identified(data: Dataset, what: str, progress: Progress) -> Dataset:
    if not data.patient_column:
        return data
    column, written = data.patient_column, data.patients
    filled = filled_down(written, [f"{what}, line {line}" for line in data.lines])
    if filled != written:
        progress.notice(
            f"{quoted(column)} never repeats, and is blank in {written.count(''):,} {what}. Each "
            "stays on the side of the row above it, in case that is the same patient's."
        )
        data = replace(data, side=data.side | {column: filled})
    return data.take(with_a_patient(filled, column, what, progress))


def _described(method: str, group: str) -> str:
    return f"Figures are from {method}{f', with each {group} kept on one side' if group else ''}."


def _rows_of(data: Dataset) -> Rows:
    sizes = (len(field.words) if field.kind == "category" else 0 for field in data.schema.fields)
    return Rows(data.features, data.labels, len(data.target.classes), tuple(sizes))


def _groups_of(data: Dataset, progress: Progress) -> Integers:
    """Rows that would flatter a model if it trained on one and were tested on another."""
    keys_by_what = {data.patient_column: data.patients, "an id": data.ids}
    if _rows_are_distinctive(data.features):
        keys_by_what["every value"] = [str(hash_of(row)) for row in data.features]
    for what, keys in keys_by_what.items():
        if repeats := len(keys) - keys.count("") - len(set(keys) - {""}):
            progress.notice(f"{repeats:,} rows share {what} with another, and stay on its side.")
    return linked(*keys_by_what.values())


def _rows_are_distinctive(features: NDArray[np.float32]) -> bool:
    """Whether two equal rows are likelier a copy than two patients with the same few results."""
    shares = (np.unique(column, return_counts=True)[1] / len(column) for column in features.T)
    chance_of_a_match = np.prod([np.square(share).sum() for share in shares])
    return bool(chance_of_a_match * len(features) ** 2 < 1)


def _apart_from_test(data: Dataset, test: Dataset, progress: Progress) -> Flags:
    copies_can_be_told = _rows_are_distinctive(data.features)

    def identities(table: Dataset) -> Identities:
        contents = [hash_of(row) if copies_can_be_told else "" for row in table.features]
        return Identities(contents, table.patients, table.patient_column)

    return apart_from_test(identities(data), identities(test), "rows", progress)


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
