"""Answers as the columns of the table that `predict` gives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt.workflows.options import PredictOptions
from labwatt_client import pb

_Row = dict[str, Any]
_USUAL_COLUMNS: dict[str, type] = {
    "id": str,
    "label": str,
    "probability": float,
    "model": str,
    "version": str,
    "joules": float,
    "energy_source": str,
    "refusal": str,
}


@dataclass(frozen=True)
class ResultTable:
    """Some rows of results, column by column.

    These are lists because making an Arrow array imports pandas, which would slow every command.
    """

    # The type of each column's values, by the column's name.
    types: dict[str, type]
    columns: dict[str, list[Any]]


class ResultColumns:
    """Builds a row for each specimen, or with `hourly` for each hour.

    Whatever does not apply to a row is None, so a refused specimen has no label or probability.
    """

    def __init__(self, inputs: InputAdapter, options: PredictOptions) -> None:
        self._classes = list(inputs.task.classes)
        self._terms = inputs.explained_terms()
        self._remarks = inputs.remarks
        self._options = options
        self._types = _USUAL_COLUMNS | _further_columns(inputs, options)

    def from_response(
        self, request: pb.PredictRequest, response: pb.PredictResponse
    ) -> ResultTable:
        """Returns the results in the response to a request, whether or not it is packed."""
        ids = request.packed.ids[:] or [specimen.id for specimen in request.specimens]
        shared = {
            "model": response.model,
            "version": response.version,
            "joules": response.receipt.joules / len(ids),
            "energy_source": response.receipt.energy_source,
            "trial": response.trial,
        }
        if response.HasField("packed"):
            columns = self._packed_columns(response.packed, len(ids))
            columns |= {name: [value] * len(ids) for name, value in shared.items()}
            columns["id"] = ids
            return ResultTable(self._types, {name: columns[name] for name in self._types})
        rows: list[_Row] = []
        for result in response.results:
            rows += self._rows(result, shared | {"id": result.id})
        return self._from_rows(rows)

    def from_refusals(self, refusals: Sequence[tuple[str, str]]) -> ResultTable:
        """Returns a row for each id and message, for specimens that no model was asked about."""
        rows = [{"id": specimen_id, "refusal": message} for specimen_id, message in refusals]
        return self._from_rows(rows)

    def _packed_columns(self, packed: pb.PackedResults, count: int) -> dict[str, list[Any]]:
        """Returns the columns that differ between specimens, with an entry for each one sent."""
        columns = self._scored_columns(packed)
        if packed.refusals:
            positions = packed.positions[:]
            for name, values in columns.items():
                columns[name] = _spread(zip(positions, values, strict=True), count)
        messages = ((position, refusal.message) for position, refusal in packed.refusals.items())
        return columns | {
            "refusal": _spread(messages, count),
            "missing_fields": _spread(_entries(packed.missing_fields), count),
            "extreme_fields": _spread(_entries(packed.extreme_fields), count),
        }

    def _scored_columns(self, packed: pb.PackedResults) -> dict[str, list[Any]]:
        """Returns what the model gave, with an entry for each specimen that was scored."""
        columns: dict[str, list[Any]] = {
            "label": packed.labels[:],
            "probability": packed.probabilities[:],
        }
        if self._options.details and packed.HasField("cutoff"):
            columns["cutoff"] = [packed.cutoff] * len(packed.labels)
        elif self._options.details:
            columns |= _prefixed("probability", _by_name(packed.class_probabilities, self._classes))
        if self._options.explain:
            columns["baseline"] = packed.baselines[:]
            columns |= _prefixed("contribution", _by_name(packed.contributions, self._terms))
        return columns

    def _from_rows(self, rows: Sequence[_Row]) -> ResultTable:
        columns = {}
        for name in self._types:
            columns[name] = [row.get(name) for row in rows]
        return ResultTable(self._types, columns)

    def _rows(self, result: pb.Result, row: _Row) -> Iterator[_Row]:
        if result.HasField("refusal"):
            yield row | {"refusal": result.refusal.message}
            return
        prediction = result.prediction
        if self._options.hourly:
            # The last hour is the prediction itself, and it alone bears the stay's energy.
            for risk in prediction.hourly_risks[:-1]:
                yield row | {
                    "hours": risk.hours,
                    "label": self._classes[risk.alarm],
                    "probability": risk.smoothed_probability,
                    "joules": None,
                }
            row["hours"] = prediction.hourly_risks[-1].hours
        row |= {"label": prediction.label, "probability": prediction.probability}
        for remark in self._remarks:
            row[remark] = "; ".join(getattr(prediction, remark)) or None
        if self._options.details:
            row["cutoff"] = prediction.cutoff
            row |= _prefixed("probability", prediction.class_probabilities)
        if self._options.explain:
            row["baseline"] = prediction.explanation.baseline
            row |= _prefixed("contribution", prediction.explanation.contributions)
        yield row


def _further_columns(inputs: InputAdapter, options: PredictOptions) -> dict[str, type]:
    classes = inputs.task.classes
    columns: dict[str, type] = {}
    if options.hourly:
        columns["hours"] = float
    if options.details and len(classes) > 2:
        columns |= _prefixed("probability", dict.fromkeys(classes, float))
    elif options.details:
        columns["cutoff"] = float
    columns |= dict.fromkeys(inputs.remarks, str)
    if options.explain:
        columns["baseline"] = float
        columns |= _prefixed("contribution", dict.fromkeys(inputs.explained_terms(), float))
    if inputs.task.trial_only:
        columns["trial"] = bool
    return columns


def _entries(texts: Mapping[int, str]) -> Iterator[tuple[int, str]]:
    # A protobuf map's own `items` is written in Python, and takes several times as long.
    positions = list(texts)
    return zip(positions, map(texts.__getitem__, positions), strict=True)


def _spread(by_position: Iterable[tuple[int, Any]], count: int) -> list[Any]:
    """Returns a column that has these values at their positions, and None elsewhere."""
    column: list[Any] = [None] * count
    for position, value in by_position:
        column[position] = value
    return column


def _by_name(matrix: bytes, names: Sequence[str]) -> dict[str, list[float]]:
    """Returns the columns of a packed float32 matrix."""
    columns = np.frombuffer(matrix, "<f4").reshape(-1, len(names)).T.tolist()
    return dict(zip(names, columns, strict=True))


def _prefixed(prefix: str, by_name: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}:{name}": value for name, value in by_name.items()}
