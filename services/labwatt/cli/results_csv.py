"""Responses as the CSV that `labwatt predict` prints."""

import csv
from collections.abc import Iterator
from typing import TextIO

from labwatt.core.formats import printable
from labwatt.lab.values import PLAIN_NUMBER
from labwatt_client import pb

Row = dict[str, str | float]

_COLUMNS = ["id", "label", "probability", "model", "version", "joules", "energy_source", "refusal"]
_FORMULA_STARTS = ("=", "+", "-", "@")


class ResultsCsv:
    """A row per specimen, or with `hourly` per hour. A refused specimen has no number in it."""

    def __init__(
        self, file: TextIO, task: pb.Task, *, details: bool, explain: bool, hourly: bool
    ) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._classes = task.classes
        self._details, self._explain, self._hourly = details, explain, hourly
        self._columns = [*_COLUMNS, *_further_columns(task, details, explain, hourly)]
        self._has_header = False

    def write(self, response: pb.PredictResponse) -> None:
        # Not before the first answer, so that a call that fails prints nothing.
        if not self._has_header:
            self._writer.writerow(map(csv_cell, self._columns))
            self._has_header = True
        shared: Row = {
            "model": response.model,
            "version": response.version,
            "joules": f"{response.receipt.joules / len(response.results):.4g}",
            "energy_source": response.receipt.energy_source,
            "trial": "yes" if response.trial else "",
        }
        for result in response.results:
            for row in self._rows(result, shared | {"id": result.id}):
                self._writer.writerow([csv_cell(row.get(name, "")) for name in self._columns])

    def _rows(self, result: pb.Result, row: Row) -> Iterator[Row]:
        if result.HasField("refusal"):
            yield row | {"refusal": result.refusal.message}
            return
        prediction = result.prediction
        if self._hourly:
            for risk in prediction.hourly_risks[:-1]:
                yield row | {
                    "hours": risk.hours,
                    "label": self._classes[risk.alarm],
                    "probability": risk.smoothed_probability,
                    "joules": "",
                }
            row["hours"] = prediction.hourly_risks[-1].hours
        row |= {"label": prediction.label, "probability": prediction.probability}
        row |= _remarks(prediction)
        if self._details:
            row |= _details(prediction)
        if self._explain:
            parts = prediction.explanation.contributions
            row["baseline"] = prediction.explanation.baseline
            row |= {f"contribution:{name}": parts[name] for name in parts}
        yield row


def _further_columns(task: pb.Task, details: bool, explain: bool, hourly: bool) -> Iterator[str]:
    if hourly:
        yield "hours"
    if details:
        many = [f"probability:{name}" for name in task.classes]
        yield from many if len(task.classes) > 2 else ["cutoff"]
    yield from ("missing_fields", "extreme_fields")
    if task.kind == "series":
        yield "dropped_fields"
    if explain:
        yield "baseline"
        yield from (f"contribution:{name}" for name in _explained(task))
    if task.trial_only:
        yield "trial"


def _explained(task: pb.Task) -> list[str]:
    names = [field.name for field in task.fields]
    if task.kind != "series":
        return names
    from labwatt.gateway.kinds.series import EARLIER_HOURS
    from labwatt.series.features import HOURS

    return [*names, HOURS, EARLIER_HOURS]


def _details(prediction: pb.Prediction) -> Row:
    by_class = prediction.class_probabilities
    probabilities: Row = {f"probability:{name}": by_class[name] for name in by_class}
    return probabilities | {"cutoff": prediction.cutoff}


def _remarks(prediction: pb.Prediction) -> Row:
    return {
        "missing_fields": "; ".join(prediction.missing_fields),
        "extreme_fields": "; ".join(prediction.extreme_fields),
        "dropped_fields": "; ".join(prediction.dropped_fields),
    }


def csv_cell(value: str | float) -> str:
    """A value as a cell that a spreadsheet or a terminal only shows.

    Nine digits hold a float32 exactly. Control characters are spelt out, since one may start a new
    row, and text that would run as a formula gets an apostrophe.
    """
    if not isinstance(value, str):
        return f"{value:.9g}"
    text = printable(value)
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) and len(text) > 1
    return f"'{text}" if is_formula and not PLAIN_NUMBER.fullmatch(text) else text
