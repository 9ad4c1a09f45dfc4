"""Compares a shadow version's answers with those that were really given."""

from collections import Counter

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.evaluation.answers import answer_names
from labwatt.evaluation.follow_up import FollowUp
from labwatt.evaluation.paired import compare_answers
from labwatt.reports.review import ShadowComparison
from labwatt.workflows.notices import Notices
from labwatt.workflows.review.logged import AnswerRows
from labwatt.workflows.review.period import Period
from labwatt.workflows.review.specimens import Specimens

# A caller may use a request id again, so a shadow answer must also be close to its live one.
_MOST_SECONDS_APART = 600


def compare_shadows(
    specimens: Specimens, overall: FollowUp, period: Period, notices: Notices
) -> list[ShadowComparison]:
    """Returns a comparison for each shadow version and each live version that it ran beside."""
    log, live = specimens.log, specimens.rows
    comparisons = []
    for version in log.versions_of(log.shadow):
        rows = log.shadow.take(log.is_of_version(log.shadow, version))
        if not specimens.is_readable(rows).all():
            notices.add(f"The shadow version {version} has other classes, so it is not compared.")
            continue
        partners = _partners(live, rows)
        is_paired = partners >= 0
        if not is_paired.any():
            notices.add(f"The shadow version {version} scored none of the answers that count.")
            continue
        first, last = live.epoch_seconds[is_paired].min(), live.epoch_seconds[is_paired].max()
        was_running = (live.epoch_seconds >= first) & (live.epoch_seconds <= last)
        for live_version in log.versions_of(live.take(is_paired)):
            own = log.is_of_version(live, live_version)
            given = overall.take(own & is_paired)
            shadow = specimens.follow_up(rows.take(partners[own & is_paired]), given.truth)
            times = live.epoch_seconds[own & is_paired]
            paired = None
            if given.matched:
                paired = compare_answers(given.matched_answers(), shadow.matched_answers())
            comparisons.append(
                ShadowComparison(
                    version,
                    live_version,
                    since=period.day_of(times.min()),
                    until=period.day_of(times.max()),
                    specimens=given.answered,
                    not_scored=int((own & was_running & ~is_paired).sum()),
                    changes=_changes(given, shadow, specimens.question.classes),
                    paired=paired,
                    is_uneven=given.is_uneven,
                )
            )
    return comparisons


def _partners(live: AnswerRows, shadow: AnswerRows) -> Integers:
    """Returns, for each live answer, the last shadow answer to the same call, or else -1."""
    order = np.lexsort((shadow.epoch_seconds, shadow.pairing_keys))
    last = order[np.searchsorted(shadow.pairing_keys[order], live.pairing_keys, "right") - 1]
    is_same_call = shadow.pairing_keys[last] == live.pairing_keys
    is_close = np.abs(shadow.epoch_seconds[last] - live.epoch_seconds) <= _MOST_SECONDS_APART
    return np.where(is_same_call & is_close, last, -1)


def _changes(
    live: FollowUp, shadow: FollowUp, classes: tuple[str, ...]
) -> Counter[tuple[str, str]]:
    names, differs = answer_names(classes), live.called != shadow.called
    pairs = zip(live.called[differs], shadow.called[differs], strict=True)
    return Counter((names[before], names[after]) for before, after in pairs)
