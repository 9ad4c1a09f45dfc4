"""Gives Prometheus the verdicts on drift, but none of the counts behind them.

Counters for each bin would show the values of a specimen that came alone between two scrapes.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric

from labwatt.bundle.bundle import BundleId
from labwatt.evaluation.drift.rule import WINDOW_DAYS, DailyShares, drift_scores
from labwatt.evaluation.drift.shares import WatchList
from labwatt.gateway.drift.files import VersionCounts, count_files, read_counts, task_folder
from labwatt.gateway.version import ServedVersion

# Judging reads four weeks of files, so a verdict is kept for this long even if they change.
_KEPT_SECONDS = 60


@dataclass(frozen=True)
class _Verdict:
    judged_at: float
    # The day, and when the task's folder last changed. While these stand, so does the verdict.
    basis: tuple[date, int | None]
    specimens: int
    score_by_change: dict[tuple[str, str], float]


class DriftGauges:
    """Judges each live version by the counts of all the gateways that share the audit folder."""

    def __init__(
        self,
        audit_folder: Path,
        live: Mapping[str, ServedVersion],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._audit_folder = audit_folder
        self._live = live
        self._clock = clock
        self._verdicts: dict[BundleId, _Verdict] = {}

    def collect(self) -> Iterator[Metric]:
        """Yields the gauges, for Prometheus."""
        scores = GaugeMetricFamily(
            "labwatt_drift_score",
            "1 or more when the field has drifted this way.",
            labels=["task", "field", "change"],
        )
        specimens = GaugeMetricFamily(
            "labwatt_drift_specimens", "Specimens counted in the last four weeks.", labels=["task"]
        )
        now, verdicts = self._clock(), {}
        for task, version in dict(self._live).items():
            if version.kind.drift_fields:
                verdict = verdicts[version.id] = self._verdict(version, now)
                specimens.add_metric([task], verdict.specimens)
                for labels, score in verdict.score_by_change.items():
                    scores.add_metric([task, *labels], score)
        self._verdicts = verdicts
        yield scores
        yield specimens

    def _verdict(self, version: ServedVersion, now: float) -> _Verdict:
        today, changed_ns = datetime.fromtimestamp(now, UTC).date(), None
        with suppress(OSError):
            changed_ns = task_folder(self._audit_folder, version.id.task).stat().st_mtime_ns
        basis, last = (today, changed_ns), self._verdicts.get(version.id)
        if last and (last.basis == basis or abs(now - last.judged_at) < _KEPT_SECONDS):
            return last
        counts = self._recent_counts(version, today)
        watched = WatchList(version.kind.drift_fields)
        todays = drift_scores(DailyShares.of(watched, counts.counts_by_day))[-1].tolist()
        by_change: dict[tuple[str, str], float] = defaultdict(float)
        for share, score in zip(watched.shares, todays, strict=True):
            key = share.field.name, share.change.value
            # An exact score could be turned back into a count.
            by_change[key] = max(by_change[key], math.floor(10 * score) / 10)
        return _Verdict(now, basis, sum(counts.specimens_by_day.values()), by_change)

    def _recent_counts(self, version: ServedVersion, today: date) -> VersionCounts:
        """Adds up the files that can be read. `review` names those that cannot."""
        counts = VersionCounts(version.kind.drift_fields)
        counts.include(today)
        first = today - timedelta(WINDOW_DAYS[-1] - 1)
        with suppress(OSError):
            for path in count_files(self._audit_folder, version.id.task, first, today):
                counted = read_counts(path)
                if counted and counted.bundle == version.id:
                    counts.add(counted)
        return counts
