"""The one rule by which `review` and the alerts judge drift.

A share has drifted when, over the last one, two or four weeks, it has risen by enough to matter
and by more than chance explains, and the last week does not show it back at training's level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import NormalDist

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.evaluation.drift.shares import WatchList

# Whole weeks are compared, because a weekend's patients are not like a weekday's.
WINDOW_DAYS = (7, 14, 28)
FEWEST_SPECIMENS = 30
# At a large volume any rise is significant, so it must also have this size. Cohen's h of 0.25 is
# from 50% to 62%, or from 10% to 19%: a shift of about a third of a standard deviation.
_LEAST_EFFECT = 0.25
_LEAST_RISE = 0.05
# This chance of a false alarm on one day is divided among all of a task's shares and windows.
_FALSE_ALARM_CHANCE = 0.001


@dataclass(frozen=True)
class DailyShares:
    """The numerator and denominator of each watched share, with a row for each day that has any."""

    watched: WatchList
    days: Sequence[date]
    counts: Floats
    totals: Floats

    @classmethod
    def of(cls, watched: WatchList, counts_by_day: Mapping[date, Integers]) -> "DailyShares":
        """Works the shares out from at least one day's counts in every bin."""
        days = sorted(counts_by_day)
        return cls(watched, days, *watched.tally(np.array([counts_by_day[day] for day in days])))

    @property
    def first_whole_week_ends(self) -> date:
        """The first day on which the rule has a whole week to look back over."""
        return self.days[0] + timedelta(WINDOW_DAYS[0] - 1)

    def trailing(self, window_days: int) -> tuple[Floats, Floats]:
        """Returns the numerators and denominators over the window that ends on each day."""
        ordinals = np.array([day.toordinal() for day in self.days])
        firsts = ordinals.searchsorted(ordinals - window_days, side="right")

        def summed(daily: Floats) -> Floats:
            running = daily.cumsum(axis=0)
            return np.asarray(running - (running - daily)[firsts])

        return summed(self.counts), summed(self.totals)


def drift_scores(daily: DailyShares) -> Floats:
    """Returns a score for each day and share, which is 1 or more where the share has drifted.

    A score is the least of the rule's conditions, each as a multiple of what the rule asks for.
    """
    watched, scores = daily.watched, np.zeros(daily.counts.shape)
    tests = max(len(watched.shares), 1) * len(WINDOW_DAYS)
    least_z = -NormalDist().inv_cdf(_FALSE_ALARM_CHANCE / tests)
    windows = [daily.trailing(days) for days in WINDOW_DAYS]
    for counts, totals in windows:
        shares = counts / np.maximum(totals, 1)
        conditions = (
            effect_size(shares, watched.in_training) / _LEAST_EFFECT,
            (shares - watched.in_training) / _LEAST_RISE,
            _z_of_rise(counts, totals, watched) / least_z,
        )
        score = np.where(totals >= FEWEST_SPECIMENS, np.minimum.reduce(conditions), 0)
        scores = np.maximum(scores, score)
    # Without this, a fault that has been mended would be reported for four more weeks.
    counts, totals = windows[0]
    lately = effect_size(counts / np.maximum(totals, 1), watched.in_training) / (_LEAST_EFFECT / 2)
    return np.where(totals > 0, np.clip(lately, 0, scores), scores)


def effect_size(share: Floats, in_training: Floats | float) -> Floats:
    """Returns Cohen's h: the rise of a share, on a scale where chance is the same at any level."""
    return np.asarray(2 * (np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(in_training))))


def _z_of_rise(counts: Floats, totals: Floats, watched: WatchList) -> Floats:
    """Returns the root of the G statistic, with Yates's correction, or 0 where a share fell.

    Training is the second sample of the test, since its shares are only estimates too.
    """
    trained = watched.training_specimens
    pooled = (counts + watched.in_training * trained) / (totals + trained)
    excess = np.maximum(counts - totals * pooled - 0.5, 0)
    half_g = np.zeros(counts.shape)
    for expected, sign in (
        (totals * pooled, 1),
        (totals * (1 - pooled), -1),
        (trained * pooled, -1),
        (trained * (1 - pooled), 1),
    ):
        observed = expected + sign * excess
        ratio = np.divide(observed, expected, out=np.ones(counts.shape), where=excess > 0)
        half_g += observed * np.log(ratio)
    return np.asarray(np.sqrt(2 * np.maximum(half_g, 0)))
