"""All the checks on the rows of a table task."""

from dataclasses import dataclass, field

import numpy as np

from labwatt.core.arrays import Flags, Floats32, Indices, Matrix
from labwatt.lab.guard.gaps import GapCheck
from labwatt.lab.guard.likeness import LikenessCheck
from labwatt.lab.guard.values import ValueCheck, ValueStatus
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Schema


@dataclass(slots=True)
class Findings:
    """What is notable about some specimens, by their position. Ordinary ones appear nowhere."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    # The names of fields, for specimens that are scored.
    missing: dict[int, list[str]] = field(default_factory=dict)
    extreme: dict[int, list[str]] = field(default_factory=dict)
    # For a history, the fields of which an impossible reading was left out.
    dropped: dict[int, list[str]] = field(default_factory=dict)


class TableGuard:
    """Checks a feature matrix, however its rows arrived. Several threads may share one."""

    def __init__(self, schema: Schema) -> None:
        self._names = np.array([field.name for field in schema.fields], object)
        self._values = ValueCheck(schema.fields)
        self._gaps = GapCheck(schema)
        self._likeness = LikenessCheck.of(schema)

    def check(self, features: Matrix, unit_stated: Flags | None = None) -> Findings:
        """Returns the rows that are refused, and the missing and extreme fields of the rest.

        `unit_stated` marks the values that came with a unit, and so cannot be in another.
        """
        nearest_ordinary = self._values.nearest_ordinary(features)
        # Most specimens are ordinary throughout, and comparing bytes shows that soonest.
        if nearest_ordinary.tobytes() == features.tobytes():
            if self._likeness is None:
                return Findings()
            return Findings(self._likeness.refusals(features, all_ordinary=True))

        missing = np.isnan(features)
        rows, columns = np.nonzero((nearest_ordinary != features) & ~missing)
        findings = Findings()
        # A later refusal replaces an earlier one, so the most specific reason comes last.
        if self._likeness:
            findings.refusals |= self._likeness.refusals(features, all_ordinary=False)
        has_gaps = missing.any()
        if has_gaps:
            findings.refusals |= self._gaps.refusals(missing)
        if len(rows):
            stated = (
                np.zeros(len(rows), bool) if unit_stated is None else unit_stated[rows, columns]
            )
            self._judge_values(features[rows, columns], rows, columns, stated, findings)
        if has_gaps:
            findings.missing = self._names_by_row(*np.nonzero(missing))
        for row in findings.refusals:
            findings.missing.pop(row, None)
            findings.extreme.pop(row, None)
        return findings

    def _judge_values(
        self,
        numbers: Floats32,
        rows: Indices,
        columns: Indices,
        unit_stated: Flags,
        findings: Findings,
    ) -> None:
        statuses = self._values.statuses(numbers, columns, unit_stated)
        extreme = statuses == ValueStatus.EXTREME
        findings.extreme = self._names_by_row(rows[extreme], columns[extreme])
        refused = np.flatnonzero(statuses > ValueStatus.EXTREME)
        # A row is refused over its first bad value.
        for cell in refused[_starts_of_runs(rows[refused])].tolist():
            refusal = self._values.refusal(statuses[cell], columns[cell], numbers[cell].item())
            findings.refusals[int(rows[cell])] = refusal

    def _names_by_row(self, rows: Indices, columns: Indices) -> dict[int, list[str]]:
        """Returns the fields' names of some cells by row. The cells must be sorted by row."""
        names = self._names[columns].tolist()
        starts = _starts_of_runs(rows).tolist()
        ends = [*starts[1:], len(names)]
        spans = zip(rows[starts].tolist(), starts, ends, strict=False)
        return {row: names[start:end] for row, start, end in spans}


def _starts_of_runs(rows: Indices) -> Indices:
    is_start = np.ones(len(rows), bool)
    is_start[1:] = rows[1:] != rows[:-1]
    return np.flatnonzero(is_start)
