"""Reads specimens whose outcomes are known into one matrix, for training and testing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Matrix
from labwatt.core.errors import InputError
from labwatt.files.details import Details, read_details
from labwatt.files.identifiers import Identifies, id_key, measures_something, named_by
from labwatt.files.matrix import MatrixReader, open_matrix
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableSource
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Schema, Target

NO_OUTCOME = -1


@dataclass(frozen=True)
class Dataset:
    """The specimens of a table that have an outcome, in the table's order."""

    schema: Schema
    target: Target
    features: Matrix
    # Which values came with a unit. Pass it to `TableGuard.check` along with `features`.
    unit_certain: Flags
    # Indexes into `target.classes`.
    labels: NDArray[np.int64]
    ids: list[str]
    lines: list[int]
    # Columns that are not inputs but were asked for, as written.
    side: dict[str, list[str]]
    # Rows with a cell that cannot be read. They are all NaN in `features`.
    unread: dict[int, Refusal]
    notices: list[str]
    # The heading of the column in `side` that says whose each row is, if there is one.
    patient_column: str = ""
    # The columns by which the figures are divided, whether or not they are inputs.
    details: Details = field(default_factory=Details)

    @property
    def patients(self) -> list[str]:
        """Returns a key for each row's patient, which is empty where the file does not say."""
        if not self.patient_column:
            return [""] * len(self.labels)
        return list(map(id_key, self.side[self.patient_column]))

    def take(self, chosen: Flags) -> "Dataset":
        """Returns a dataset of only the chosen rows."""
        if chosen.all():
            return self
        new_rows = np.cumsum(chosen) - 1
        return replace(
            self,
            features=self.features[chosen],
            unit_certain=self.unit_certain[chosen],
            labels=self.labels[chosen],
            ids=list(compress(self.ids, chosen)),
            lines=list(compress(self.lines, chosen)),
            side={name: list(compress(texts, chosen)) for name, texts in self.side.items()},
            details=self.details.take(chosen),
            unread={int(new_rows[row]): why for row, why in self.unread.items() if chosen[row]},
        )


def read_dataset(
    source: TableSource,
    options: FileOptions,
    schema: Schema,
    target: Target,
    patient_column: str = "",
    by: Sequence[str] = (),
) -> Dataset:
    """Reads specimens that training has not seen, as a server would.

    `patient_column` is the training file's. This file may call it something else, or lack it.
    `by` names the columns to give figures by, besides sex and age.
    """
    reader = open_matrix(source, options, schema, [target.column])
    labels = labels_of(reader.file.outcomes(target.column, options), target, source)
    own_column = _counterpart(patient_column, reader.file.sheet) if patient_column else ""
    side = [own_column] if own_column else []
    details = read_details(reader.file, options, target.column, by).take(labels != NO_OUTCOME)
    notices = reader.notices([target.column, *side, *details.groups])
    dataset = gather(reader, target, labels, side, notices)
    return replace(dataset, patient_column=own_column, details=details)


def _counterpart(patient_column: str, sheet: Sheet) -> str:
    """Returns the sheet's heading for what another file calls `patient_column`, or else ""."""
    if sheet.find(patient_column) is not None:
        return patient_column
    of_patients = (Identifies.PATIENT, Identifies.PROBABLY_PATIENT)
    if named_by(patient_column) not in of_patients:
        return ""
    # `PT` is likelier a prothrombin time than a patient.
    others = [heading for heading in sheet.header if named_by(heading) in of_patients]
    others = [heading for heading in others if not measures_something(heading) and heading != "PT"]
    return min(others, key=lambda heading: named_by(heading) or 0, default="")


def labels_of(outcomes: Sequence[str], target: Target, source: TableSource) -> NDArray[np.int64]:
    """Returns the index of each outcome's class, and `NO_OUTCOME` where there is none."""
    indexes = {word: target.class_of(word) for word in dict.fromkeys(outcomes)}
    if all(index is None for index in indexes.values()):
        raise InputError(f"No specimen in {source} has an outcome in {quoted(target.column)}.")
    labels = {word: NO_OUTCOME if index is None else index for word, index in indexes.items()}
    return np.array([labels[word] for word in outcomes], np.int64)


def gather(
    reader: MatrixReader,
    target: Target,
    labels: NDArray[np.int64],
    side: Sequence[str],
    notices: Sequence[str],
) -> Dataset:
    """Reads the rows that have an outcome, and keeps the columns named in `side` as text.

    `labels` has an entry for each of the file's specimens.
    """
    sheet = reader.file.sheet
    side_columns = {name: sheet.column(name) for name in side}
    known = labels != NO_OUTCOME
    features = np.empty((int(known.sum()), len(reader.schema.fields)), np.float32)
    dataset = Dataset(
        reader.schema,
        target,
        features,
        np.empty(features.shape, np.bool_),
        labels[known],
        ids=[],
        lines=[],
        side={name: [] for name in side},
        unread={},
        notices=list(notices),
    )
    rows_read = 0
    for block in reader.file.blocks():
        kept = np.flatnonzero(known[rows_read : rows_read + len(block.ids)]).tolist()
        rows_read += len(block.ids)
        matrix, start = reader.read(block), len(dataset.ids)
        features[start : start + len(kept)] = matrix.features[kept]
        dataset.unit_certain[start : start + len(kept)] = matrix.unit_certain[kept]
        dataset.ids.extend(block.ids[row] for row in kept)
        dataset.lines.extend(block.lines[row] for row in kept)
        for name, column in side_columns.items():
            dataset.side[name].extend(block.columns[column][row] for row in kept)
        for position, row in enumerate(kept, start):
            if row in matrix.unread:
                dataset.unread[position] = matrix.unread[row]
    if not known.all():
        dataset.notices.append(
            f"Left out of {sheet.name}, as having no outcome: {(~known).sum():,} of "
            f"{len(known):,} rows."
        )
    return dataset
