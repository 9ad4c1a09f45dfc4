"""Checks that the counts for drift cover the answers in the log, so that no gap is silent."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np

from labwatt.evaluation.drift.rule import FEWEST_SPECIMENS, WINDOW_DAYS
from labwatt.gateway.drift.counter import FEWEST_SAVED
from labwatt.lab.refusal import RefusalCode
from labwatt.reports.drift import DriftReport
from labwatt.workflows.review.logged import PeriodLog
from labwatt.workflows.review.period import DAY_SECONDS

_WINDOW = timedelta(WINDOW_DAYS[-1])


def scored_by_day(log: PeriodLog) -> Counter[date]:
    """Returns how many answers for care a gateway should have counted, on each day in UTC."""
    is_scored = [reply.refusal in ("", RefusalCode.INDETERMINATE) for reply in log.replies]
    seconds = log.care.epoch_seconds[np.array(is_scored, bool)[log.care.reply_codes]]
    scored = Counter[date]()
    for day, count in zip(*np.unique(seconds // DAY_SECONDS, return_counts=True), strict=True):
        scored[datetime.fromtimestamp(day * DAY_SECONDS, UTC).date()] = int(count)
    return scored


def coverage_notice(drift: DriftReport, scored: Counter[date]) -> str | None:
    """Says so if most specimens were not counted, in the period or else in its last four weeks."""
    if not drift.is_watched or not scored:
        return None
    for first in min(scored), max(min(scored), _start_of_last_window(scored)):
        due = _total_since(first, scored)
        counted = _total_since(first, drift.specimens_by_day)
        if due >= FEWEST_SPECIMENS and 2 * counted < due:
            return (
                f"Drift was counted for only {counted:,} of the {due:,} specimens scored since "
                f"{first}. A process that scores fewer than {FEWEST_SAVED} counts none, so send "
                "small runs of `predict` to a server. Release 0.1.0 counted none either, a very "
                "large run is counted only in part, and a copy of the log needs its folder `drift`."
            )
    return None


def coverage_doubt(drift: DriftReport, scored: Counter[date]) -> str | None:
    """Says so if a drift at the end of the period could not have shown."""
    if not drift.is_watched:
        return "Neither accuracy nor this task's drift can be judged: give a table of outcomes."
    if not scored:
        return None
    first = _start_of_last_window(scored)
    if (counted := _total_since(first, drift.specimens_by_day)) >= FEWEST_SPECIMENS:
        return None
    return (
        f"Drift cannot be judged, since it takes {FEWEST_SPECIMENS} specimens in four weeks and "
        f"{counted:,} were counted: see the part on drift, or give a table of outcomes."
    )


def _start_of_last_window(scored: Counter[date]) -> date:
    return max(scored) - _WINDOW + timedelta(1)


def _total_since(first: date, specimens_by_day: Counter[date]) -> int:
    return sum(count for day, count in specimens_by_day.items() if day >= first)
