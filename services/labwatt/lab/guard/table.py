"""All the checks on the rows of a table task."""

import numpy as np

from labwatt.core.arrays import Flags, Indices, Matrix
from labwatt.lab.guard.findings import FieldNamer, FieldsByRow, Findings
from labwatt.lab.guard.gaps import GapCheck
from labwatt.lab.guard.likeness import LikenessCheck
from labwatt.lab.guard.values import ValueCheck, ValueStatus
from labwatt.lab.schema import Schema


class TableGuard:
    """Checks a feature matrix, however its rows arrived. Several threads may share one."""

    def __init__(self, schema: Schema) -> None:
        self._namer = FieldNamer([field.name for field in schema.fields])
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
        has_gaps = missing.any()
        findings = Findings()
        # A later refusal replaces an earlier one, so the most specific reason comes last.
        if self._likeness:
            findings.refusals |= self._likeness.refusals(features, all_ordinary=False)
        if has_gaps:
            findings.refusals |= self._gaps.refusals(missing)
        # A gap differs from its nearest ordinary value too, and the exclusive or leaves it out.
        unusual = ((nearest_ordinary != features) ^ missing).ravel().nonzero()[0]
        if len(unusual):
            self._judge_values(features, unusual, unit_stated, findings)
        if has_gaps:
            findings.missing = self._of_scored_rows(missing, findings)
        return findings

    def _judge_values(
        self, features: Matrix, cells: Indices, unit_stated: Flags | None, findings: Findings
    ) -> None:
        """Adds the findings on some cells, which are numbered along one row after another."""
        rows, columns = np.divmod(cells, features.shape[1])
        numbers = features[rows, columns]
        stated = np.zeros(len(rows), bool) if unit_stated is None else unit_stated[rows, columns]
        statuses = self._values.statuses(numbers, columns, stated)
        refused = (statuses > ValueStatus.EXTREME.value).nonzero()[0]
        if len(refused):
            # A row is refused over its first bad value.
            for cell in refused[_starts_of_runs(rows[refused])].tolist():
                refusal = self._values.refusal(statuses[cell], columns[cell], numbers[cell].item())
                findings.refusals[int(rows[cell])] = refusal
        extreme = np.zeros(features.shape, bool)
        extreme.put(cells[statuses == ValueStatus.EXTREME.value], True)
        findings.extreme = self._of_scored_rows(extreme, findings)

    def _of_scored_rows(self, flags: Flags, findings: Findings) -> FieldsByRow:
        if findings.refusals:
            flags[list(findings.refusals)] = False
        return self._namer.by_row(flags)


def _starts_of_runs(rows: Indices) -> Indices:
    is_start = np.ones(len(rows), bool)
    is_start[1:] = rows[1:] != rows[:-1]
    return np.flatnonzero(is_start)
