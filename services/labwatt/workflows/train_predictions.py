"""A training's held-out predictions, as a data frame or a CSV file. No bundle holds them."""

import csv
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from labwatt.core.errors import InputError
from labwatt.evaluation.answers import INDETERMINATE
from labwatt.files.options import FileOptions
from labwatt.files.source import Frame, TableSource
from labwatt.training.findings import HeldOutPredictions
from labwatt.workflows.csv_text import csv_cell
from labwatt.workflows.frames import as_frame

_FIRST_HEADINGS = b"id,truth,refusal,"


@dataclass(frozen=True)
class PredictionsTable:
    """The held-out predictions, with the tables that the caller gave and how they were read."""

    held_out: HeldOutPredictions
    source: TableSource
    test: TableSource | None
    files: FileOptions

    def frame(self) -> Any:
        """Returns a frame of the kind that the caller gave. A pandas frame keeps its index."""
        judged = self.test or self.source
        if not isinstance(judged, Frame):
            like = self.source.data if isinstance(self.source, Frame) else self.source
            return as_frame(self._table(), like)
        lines = None if self.files.long else self.held_out.lines
        return as_frame(self._table(), judged.data, lines)

    def write_csv(self, path: Path | None) -> None:
        """Writes the whole file, or leaves the path as it was. Without a path it does nothing."""
        if path is None:
            return
        table = self._table()
        staged = path.with_name(f".{uuid.uuid4().hex}.csv")
        try:
            with staged.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow(map(csv_cell, table.column_names))
                for row in zip(*table.to_pydict().values(), strict=True):
                    writer.writerow("" if cell is None else csv_cell(cell) for cell in row)
            staged.replace(path)
        except OSError as error:
            raise InputError(
                f"The predictions cannot be written to {path} ({error.strerror}): "
                "make room there or name another file, and train again."
            ) from error
        finally:
            staged.unlink(missing_ok=True)

    def _table(self) -> pa.Table:
        held_out = self.held_out
        classes = np.array(held_out.classes, object)
        refusals: list[str | None] = [None] * len(held_out.ids)
        for row, refusal in held_out.refusal_by_row.items():
            refusals[row] = refusal.message
        columns = {
            "id": pa.array(held_out.ids, pa.string()),
            "truth": pa.array(classes[held_out.truth], pa.string()),
            "refusal": pa.array(refusals, pa.string()),
        }
        for model, answers in held_out.answers_by_model.items():
            refused = ~answers.scored
            labels = classes[answers.called]
            labels[answers.called == INDETERMINATE] = "indeterminate"
            columns[f"label:{model}"] = pa.array(labels, pa.string(), mask=refused)
            for heading, label in _probability_headings(model, list(classes)).items():
                probabilities = answers.probabilities[:, label].astype(float)
                columns[heading] = pa.array(probabilities, mask=refused)
        return pa.table(columns)


def _probability_headings(model: str, classes: list[str]) -> dict[str, int]:
    """Returns the class of each column. Of two classes, only the positive one has a column."""
    if len(classes) == 2:
        return {f"probability:{model}": 1}
    return {f"probability:{model}:{name}": label for label, name in enumerate(classes)}


def check_predictions_file(path: Path | None) -> None:
    """Raises `InputError` unless the path is free, or holds an earlier training's predictions."""
    if path is None:
        return
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(
            f"{path.parent} is not a folder that you can write: give --predictions another path."
        )
    if path.exists() and not _holds_predictions(path):
        raise InputError(
            f"The predictions cannot be written to {path} without losing what is there: "
            "name a new file."
        )


def _holds_predictions(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_FIRST_HEADINGS)) in (b"", _FIRST_HEADINGS)
