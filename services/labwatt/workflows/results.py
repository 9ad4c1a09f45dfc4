"""Answers as the columns of the table that `predict` gives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt.workflows.options import PredictOptions
from labwatt_client import pb

if TYPE_CHECKING:
    from labwatt.gateway.local import TableAnswer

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

    def from_arrays(self, answer: "TableAnswer") -> ResultTable:
        """Returns the results of a call in this process, without building a message for each."""
        count, refused = len(answer.ids), answer.refusals
        columns: dict[str, list[Any]] = {
            "id": list(answer.ids),
            "label": list(answer.labels),
            "model": [answer.model] * count,
            "version": [answer.version] * count,
            "joules": [answer.charge.joules / count] * count,
            "energy_source": [answer.charge.source] * count,
            "refusal": [None] * count,
            "trial": [answer.trial] * count,
        }
        scores = self._scores(answer)
        for name, by_row in ("missing_fields", answer.missing), ("extreme_fields", answer.extreme):
            scores[name] = [None] * count
            for row, text in by_row.texts().items():
                scores[name][row] = text
        for row, refusal in refused.items():
            columns["refusal"][row] = refusal.message
            for values in scores.values():
                values[row] = None
        columns |= scores
        return ResultTable(self._types, {name: columns[name] for name in self._types})

    def _scores(self, answer: "TableAnswer") -> dict[str, list[Any]]:
        """Returns the columns of numbers that the model gave."""
        scores = {"probability": answer.probability.tolist()}
        if self._options.details and answer.cutoff is not None:
            scores["cutoff"] = [answer.cutoff] * len(answer.ids)
        elif self._options.details:
            by_class = zip(self._classes, answer.class_probabilities.T.tolist(), strict=True)
            scores |= _prefixed("probability", dict(by_class))
        if answer.baseline is not None and answer.contributions is not None:
            scores["baseline"] = answer.baseline.tolist()
            by_term = zip(self._terms, answer.contributions.T.tolist(), strict=True)
            scores |= _prefixed("contribution", dict(by_term))
        return scores

    def from_response(self, response: pb.PredictResponse) -> ResultTable:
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
        return self._from_rows(rows)

    def from_refusals(self, refusals: Sequence[tuple[str, str]]) -> ResultTable:
        """Returns a row for each id and message, for specimens that no model was asked about."""
        rows = [{"id": specimen_id, "refusal": message} for specimen_id, message in refusals]
        return self._from_rows(rows)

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


def _prefixed(prefix: str, by_name: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}:{name}": value for name, value in by_name.items()}
