"""Answers as the columns of the table that `predict` gives."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt.workflows.options import PredictOptions
from labwatt_client import pb

if TYPE_CHECKING:
    from labwatt.gateway.local import TableAnswer

_Row = dict[str, Any]
_TEXT, _NUMBER = pa.string(), pa.float64()
_USUAL_COLUMNS = {
    "id": _TEXT,
    "label": _TEXT,
    "probability": _NUMBER,
    "model": _TEXT,
    "version": _TEXT,
    "joules": _NUMBER,
    "energy_source": _TEXT,
    "refusal": _TEXT,
}


class ResultColumns:
    """Builds a row for each specimen, or with `hourly` for each hour.

    Whatever does not apply to a row is null, so a refused specimen has no label or probability.
    """

    def __init__(self, inputs: InputAdapter, options: PredictOptions) -> None:
        self._classes = list(inputs.task.classes)
        self._terms = inputs.explained_terms()
        self._remarks = inputs.remarks
        self._options = options
        self.schema = pa.schema(_USUAL_COLUMNS | _further_columns(inputs, options))

    def from_arrays(self, answer: "TableAnswer") -> pa.RecordBatch:
        """Returns the results of a call in this process, with no step for an ordinary row."""
        count = len(answer.ids)
        refusals = {row: refusal.message for row, refusal in answer.refusals.items()}
        columns = {
            "id": pa.array(answer.ids, _TEXT),
            "label": pa.array(answer.labels, _TEXT),
            "probability": _numbers(answer.probability),
            "model": pa.repeat(answer.model, count),
            "version": pa.repeat(answer.version, count),
            "joules": pa.repeat(answer.charge.joules / count, count),
            "energy_source": pa.repeat(answer.charge.source, count),
            "refusal": _sparse_texts(refusals, count),
            "trial": pa.repeat(answer.trial, count),
        }
        for name, by_row in ("missing_fields", answer.missing), ("extreme_fields", answer.extreme):
            joined = {row: "; ".join(names) for row, names in by_row.items() if row not in refusals}
            columns[name] = _sparse_texts(joined, count)
        if self._options.details and answer.cutoff is not None:
            columns["cutoff"] = _numbers(
                np.where(np.isnan(answer.probability), np.nan, answer.cutoff)
            )
        elif self._options.details:
            by_class = zip(self._classes, map(_numbers, answer.class_probabilities.T), strict=True)
            columns |= _prefixed("probability", dict(by_class))
        if answer.baseline is not None and answer.contributions is not None:
            columns["baseline"] = _numbers(answer.baseline)
            by_term = zip(self._terms, map(_numbers, answer.contributions.T), strict=True)
            columns |= _prefixed("contribution", dict(by_term))
        return pa.record_batch([columns[name] for name in self.schema.names], self.schema)

    def from_response(self, response: pb.PredictResponse) -> pa.RecordBatch:
        """Returns the results in a response message."""
        shared = {
            "model": response.model,
            "version": response.version,
            "joules": response.receipt.joules / len(response.results),
            "energy_source": response.receipt.energy_source,
            "trial": response.trial,
        }
        rows: list[_Row] = []
        for result in response.results:
            rows += self._rows(result, shared | {"id": result.id})
        return pa.RecordBatch.from_pylist(rows, self.schema)

    def from_refusals(self, refusals: Sequence[tuple[str, str]]) -> pa.RecordBatch:
        """Returns a row for each id and message, for specimens that no model was asked about."""
        rows = [{"id": specimen_id, "refusal": message} for specimen_id, message in refusals]
        return pa.RecordBatch.from_pylist(rows, self.schema)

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


def _further_columns(inputs: InputAdapter, options: PredictOptions) -> dict[str, pa.DataType]:
    classes = inputs.task.classes
    columns = {}
    if options.hourly:
        columns["hours"] = _NUMBER
    if options.details and len(classes) > 2:
        columns |= _prefixed("probability", dict.fromkeys(classes, _NUMBER))
    elif options.details:
        columns["cutoff"] = _NUMBER
    columns |= dict.fromkeys(inputs.remarks, _TEXT)
    if options.explain:
        columns["baseline"] = _NUMBER
        columns |= _prefixed("contribution", dict.fromkeys(inputs.explained_terms(), _NUMBER))
    if inputs.task.trial_only:
        columns["trial"] = pa.bool_()
    return columns


def _prefixed(prefix: str, by_name: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}:{name}": value for name, value in by_name.items()}


def _numbers(values: ArrayLike) -> pa.Array:
    numbers = np.asarray(values, np.float64)
    return pa.array(numbers, mask=np.isnan(numbers))


def _sparse_texts(text_by_row: Mapping[int, str], count: int) -> pa.Array:
    texts: list[str | None] = [None] * count
    for row, text in text_by_row.items():
        texts[row] = text
    return pa.array(texts, _TEXT)
