"""Turns the rule's daily verdicts into episodes: which field drifted, which way, and when."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from labwatt.core.arrays import Floats, Indices
from labwatt.evaluation.drift.rule import WINDOW_DAYS, DailyShares, drift_scores, effect_size
from labwatt.evaluation.drift.shares import Change, WatchedShare

_LONGEST_WINDOW = timedelta(WINDOW_DAYS[-1] - 1)
# A drift near the rule's limit comes and goes. Verdicts this close belong to one episode.
_LONGEST_PAUSE = timedelta(WINDOW_DAYS[1])


@dataclass(frozen=True)
class DriftEpisode:
    """A period in which a field had drifted one way, told by the share that shows it best."""

    watched: WatchedShare
    # The share's place in the watch list.
    column: int
    # The likeliest first day, and the day on which the rule first saw it.
    since: date
    noticed: date
    # The likeliest last day, or None if the rule still holds on the last day that has counts.
    until: date | None
    share: float
    specimens: int


def find_episodes(daily: DailyShares, since: date = date.min) -> list[DriftEpisode]:
    """Returns the episodes in which the rule held on `since` or later, the lasting ones first."""
    scores = drift_scores(daily)
    columns_by_change: dict[tuple[str, Change], list[int]] = defaultdict(list)
    for column, watched in enumerate(daily.watched.shares):
        columns_by_change[watched.field.name, watched.change].append(column)
    # A part of a week has other patients than the whole, so the whole must bear out what it showed.
    end_of_first_week = bisect_right(daily.days, daily.first_whole_week_ends) - 1
    episodes = []
    for columns in columns_by_change.values():
        own = scores[:, columns]
        for rows in _runs(daily, np.flatnonzero(own.max(axis=1) >= 1)):
            if daily.days[rows[-1]] >= since and rows[-1] >= end_of_first_week:
                clearest = columns[own[rows].sum(axis=0).argmax()]
                episodes.append(_episode(daily, clearest, rows[0], rows[-1]))
    return sorted(episodes, key=lambda each: (each.until is not None, -_size(each)))


def _runs(daily: DailyShares, rows: Indices) -> list[list[int]]:
    runs: list[list[int]] = []
    for row in rows.tolist():
        if not runs or daily.days[row] - daily.days[runs[-1][-1]] > _LONGEST_PAUSE:
            runs.append([])
        runs[-1].append(row)
    return runs


def _episode(daily: DailyShares, column: int, first_seen: int, last_seen: int) -> DriftEpisode:
    """Dates an episode by the run of days in which the rise stands out most from chance."""
    watched, days = daily.watched.shares[column], daily.days
    counts, totals = daily.counts[:, column], daily.totals[:, column]

    def evidence(rows: slice, step: int) -> Floats:
        total = totals[rows][::step].cumsum()
        share = counts[rows][::step].cumsum() / np.maximum(total, 1)
        return np.asarray(effect_size(share, watched.in_training) * np.sqrt(total))[::step]

    earliest = bisect_left(days, days[first_seen] - _LONGEST_WINDOW)
    first = earliest + int(evidence(slice(earliest, first_seen + 1), -1).argmax())
    last, is_lasting = last_seen, last_seen == len(days) - 1
    if not is_lasting:
        last = first + int(evidence(slice(first, last_seen + 1), 1).argmax())
    count, total = counts[first : last + 1].sum(), totals[first : last + 1].sum()
    until = None if is_lasting else days[last]
    share = float(count / max(total, 1))
    return DriftEpisode(watched, column, days[first], days[first_seen], until, share, int(total))


def _size(episode: DriftEpisode) -> float:
    return float(effect_size(np.array(episode.share), episode.watched.in_training))
