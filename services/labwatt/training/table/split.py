"""Decides which rows train the models, and which give the reported figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labwatt.bundle.fingerprint import hash_of
from labwatt.core.arrays import Flags, Integers, Matrix
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.files.dataset import Dataset
from labwatt.files.identifiers import filled_down
from labwatt.files.times import read_times
from labwatt.lab.names import quoted
from labwatt.training.folds import deal_folds
from labwatt.training.overlap import Identities, apart_from_test
from labwatt.training.patients import linked, with_a_patient
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.options import EvaluationOptions

# One of this many parts is held out.
HOLD_OUT_PARTS = 4
LEAST_HELD_OUT_PER_CLASS = 100
LEAST_TRAINING_PER_CLASS = 5


@dataclass(frozen=True)
class Split:
    """The rows to train on, and the rows that the figures come from."""

    training: LabelledRows
    # Training rows with the same number must stay in one fold.
    groups: Integers
    # The rows that the figures come from, and a number for each one's patient.
    judged: Dataset
    judged_patients: Integers
    # One sentence that says where the figures come from.
    description: str
    # With too few rows to hold any out, the training rows are judged by nested cross-validation.
    is_nested: bool = False


def split_rows(
    data: Dataset,
    test: Dataset | None,
    options: EvaluationOptions,
    folds: int,
    progress: Progress,
    seed: int = 0,
) -> Split:
    """Holds rows out as the options say, with each patient on one side."""
    data = _with_patients(data, "rows", progress)
    groups, patient_column = _groups_of(data, progress), data.patient_column
    _require_every_class(data.labels, data, "in the file")
    if test is not None:
        source = "a separate test file"
        judged = _with_patients(test, "test rows", progress)
        kept, patients = _apart_from_test(data, judged, progress), linked(judged.patients)
        patient_column = patient_column if judged.patient_column else ""
    elif options.latest:
        source = f"the newest rows by {options.latest}"
        newest = newest_quarter(
            read_times(data.side[options.latest], options.latest), options.latest
        )
        judged, patients = data.take(newest), groups[newest]
        kept = ~np.isin(groups, patients)
        if earlier := int((~kept & ~newest).sum()):
            progress.notice(f"Left out {earlier:,} earlier rows of the held-out patients.")
    elif np.bincount(data.labels).min() >= HOLD_OUT_PARTS * LEAST_HELD_OUT_PER_CLASS:
        source = "a stratified hold-out"
        kept = deal_folds(data.labels, groups, HOLD_OUT_PARTS, seed) != 0
        judged, patients = data.take(~kept), groups[~kept]
    else:
        method = f"nested {folds}-fold cross-validation of {len(data.labels):,} specimens"
        description = described(method, patient_column)
        return Split(_rows_of(data), groups, data, groups, description, is_nested=True)

    _require_every_class(data.labels[kept], data, f"left to train on beside {source}")
    check_held_out(judged.labels, judged.target.classes, source, progress)
    method = f"{source} ({len(judged.labels):,} specimens), which training never saw"
    description = described(method, patient_column)
    return Split(_rows_of(data).take(kept), groups[kept], judged, patients, description)


def every_row_judged(data: Dataset, folds: int, progress: Progress) -> Split:
    """Returns the split for an imported model, which needs no rows to train on."""
    data = _with_patients(data, "rows", progress)
    groups = _groups_of(data, progress)
    _require_every_class(data.labels, data, "in the file")
    method = (
        f"all {len(data.labels):,} labelled specimens. Any limit or cutoff that labwatt learned "
        f"is judged by {folds}-fold cross-validation"
    )
    description = described(method, data.patient_column)
    return Split(_rows_of(data), groups, data, groups, description, is_nested=True)


def _with_patients(data: Dataset, noun: str, progress: Progress) -> Dataset:
    """Returns the rows whose patient is known, or all of them if the table names no patients."""
    if not data.patient_column:
        return data
    column, written = data.patient_column, data.patients
    filled = filled_down(written, [f"{noun}, line {line}" for line in data.lines])
    if filled != written:
        progress.notice(
            f"{quoted(column)} never repeats, and is blank in {written.count(''):,} {noun}. Each "
            "stays on the side of the row above it, in case that is the same patient's."
        )
        data = replace(data, side=data.side | {column: filled})
    return data.take(with_a_patient(filled, column, noun, progress))


def described(method: str, patient_column: str) -> str:
    """Returns the sentence that says where the figures come from."""
    if patient_column:
        method += f", with each {patient_column} kept on one side"
    return f"Figures are from {method}."


def _rows_of(data: Dataset) -> LabelledRows:
    sizes = [len(field.words) if field.kind == "category" else 0 for field in data.schema.fields]
    return LabelledRows(data.features, data.labels, len(data.target.classes), tuple(sizes))


def _groups_of(data: Dataset, progress: Progress) -> Integers:
    """Gives the same number to rows that share a patient or an id, or that are copies."""
    keys_by_what = {data.patient_column: data.patients, "an id": data.ids}
    if _rows_are_distinctive(data.features):
        keys_by_what["every value"] = [str(hash_of(row)) for row in data.features]
    for what, keys in keys_by_what.items():
        known = [key for key in keys if key]
        if repeats := len(known) - len(set(known)):
            progress.notice(f"{repeats:,} rows share {what} with another, and stay on its side.")
    return linked(*keys_by_what.values())


def _rows_are_distinctive(features: Matrix) -> bool:
    """Returns whether equal rows are likelier to be copies than patients with the same results."""
    chance_of_a_match = 1.0
    for column in features.T:
        shares = np.unique(column, return_counts=True)[1] / len(column)
        chance_of_a_match *= np.square(shares).sum()
    return bool(chance_of_a_match * len(features) ** 2 < 1)


def _apart_from_test(data: Dataset, test: Dataset, progress: Progress) -> Flags:
    copies_can_be_told = _rows_are_distinctive(data.features)

    def identities(table: Dataset) -> Identities:
        contents = [hash_of(row) if copies_can_be_told else "" for row in table.features]
        return Identities(contents, table.patients, table.patient_column)

    return apart_from_test(identities(data), identities(test), "rows", progress)


def newest_quarter(row_times: Sequence[float], column: str) -> Flags:
    """Returns the newest quarter of the rows, with any that have the same time as its oldest."""
    times = np.array(row_times)
    start = np.quantile(times, 1 - 1 / HOLD_OUT_PARTS, method="higher")
    newest = times >= start if start > times.min() else times > start
    if not newest.any():
        raise InputError(f"Every row has the same {column}: give --latest a column that varies.")
    return np.asarray(newest)


def _require_every_class(labels: Integers, data: Dataset, where: str) -> None:
    name, count = _rarest_class(labels, data.target.classes)
    if count < LEAST_TRAINING_PER_CLASS:
        raise InputError(
            f"The class {name!r} is too small, with {count} of the rows {where}: give it at least "
            f"{LEAST_TRAINING_PER_CLASS}, remove it, or merge classes with --positive A,B."
        )


def check_held_out(
    labels: Integers, classes: Sequence[str], source: str, progress: Progress
) -> None:
    """Raises `InputError` if the held-out labels lack a class, and warns if one is rare."""
    name, count = _rarest_class(labels, classes)
    if not count:
        raise InputError(f"No specimen in {source} is {name!r}: hold out some of every class.")
    if count < LEAST_HELD_OUT_PER_CLASS:
        progress.notice(f"Only {count} held-out specimens are {name!r}, so intervals are wide.")


def _rarest_class(labels: Integers, classes: Sequence[str]) -> tuple[str, int]:
    counts = np.bincount(labels, minlength=len(classes))
    return classes[int(counts.argmin())], int(counts.min())
