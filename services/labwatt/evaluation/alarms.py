"""Measures an hourly alarm over whole stays: how often it sounds, for whom, and when."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.answers import REFUSED, Answers
from labwatt.evaluation.cutoffs import best_cutoff
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.roc import RocCurve, auroc, roc_curve


@dataclass(frozen=True)
class Alarms:
    """The hourly answers of one model or ward score for a set of stays.

    Each attribute has an entry for each stay. A refused stay has no hours, and counts as a wrong
    answer.
    """

    # This is 1 if the outcome came, or else 0.
    truth: Integers
    # These are the scores at hours 1, 2 and so on.
    scores: Sequence[Floats]
    # This says whether the alarm was on at each of those hours.
    sounding: Sequence[Flags]

    @classmethod
    def at_cutoff(cls, truth: Integers, scores: Sequence[Floats], cutoff: float) -> "Alarms":
        """Returns the alarms that sound whenever the score is at or above the cutoff."""
        return cls(truth, scores, [hourly >= cutoff for hourly in scores])

    @cached_property
    def at_end(self) -> Answers:
        """The answers to the whole histories, which are what `predict` gives."""
        last = np.array([hourly[-1] if len(hourly) else np.nan for hourly in self.scores])
        called = [int(hourly[-1]) if len(hourly) else REFUSED for hourly in self.sounding]
        return Answers(self.truth, np.column_stack([1 - last, last]), np.array(called))

    def figures(self) -> dict[str, Figure]:
        """Returns the figures of `at_end`, and the score of the PhysioNet 2012 challenge.

        That score is the lesser of sensitivity and PPV, and it takes the lesser one's interval.
        """
        figures = self.at_end.figures()
        if pair := [figures[name] for name in ("sensitivity", "ppv") if name in figures]:
            figures["min_sensitivity_ppv"] = min(pair, key=lambda figure: figure.value)
        return figures

    def best_min_sensitivity_ppv(self) -> float:
        """Returns the challenge's score at the best cutoff for these stays, found in hindsight."""
        answered = self.at_end.answered
        positive = self.truth[answered] == 1
        found, called = _counts(
            roc_curve(positive, self.at_end.probabilities[answered, 1]), positive
        )
        return float((found / np.maximum(called, self.truth.sum())).max())

    def auroc_at(self, hour: int) -> Figure | None:
        """Returns the AUROC among the stays that reach this hour, or None if they are too few."""
        present = np.flatnonzero([len(hourly) >= hour for hourly in self.scores]).tolist()
        if np.bincount(self.truth[present], minlength=2).min() < 2:
            return None
        return auroc(self.truth[present], np.array([self.scores[i][hour - 1] for i in present]))

    @cached_property
    def first_alarm_hours(self) -> Floats:
        """The hour of each stay's first alarm, which is infinite if it never sounded."""
        return np.array([on.argmax() + 1.0 if on.any() else np.inf for on in self.sounding])

    @property
    def alarms_per_100(self) -> float:
        """How often an alarm starts, per 100 stays. One that stops and restarts counts twice."""
        starts = 0
        for is_on in self.sounding:
            changes = np.diff(is_on.astype(int), prepend=0)
            starts += int((changes > 0).sum())
        return 100 * starts / len(self.truth)

    @property
    def patients_alarmed_per_100(self) -> float:
        """How many of every 100 stays have at least one alarm."""
        return 100 * float(np.isfinite(self.first_alarm_hours).mean())

    def share_alarmed(self, outcome: int, by_hour: float = np.inf) -> float:
        """Returns the share of the stays with this outcome that have had an alarm by that hour."""
        hours = self.first_alarm_hours[self.truth == outcome]
        return float((np.isfinite(hours) & (hours <= by_hour)).mean())

    @property
    def true_alarm_hour_quartiles(self) -> list[float]:
        """The quartiles of the first alarm's hour in stays with the outcome, if any had one."""
        hours = self.first_alarm_hours[(self.truth == 1) & np.isfinite(self.first_alarm_hours)]
        return np.quantile(hours, [0.25, 0.5, 0.75]).tolist() if len(hours) else []


def alarm_cutoff(positive: Flags, scores: Floats, specificity: float | None = None) -> float:
    """Returns the lowest cutoff that reaches `specificity`.

    Without one, the cutoff alarms for as many stays as have the outcome, which is where sensitivity
    equals PPV.
    """
    curve = roc_curve(positive, scores)
    if specificity is None:
        excess_alarms = _counts(curve, positive)[1] - positive.sum()
        return best_cutoff(curve.thresholds, -np.abs(excess_alarms))
    # The running count peaks at the last threshold that is specific enough. If none is, the cutoff
    # goes above every score.
    specific_so_far = np.cumsum(np.r_[True, curve.specificity >= specificity])
    return best_cutoff(np.r_[1.0, curve.thresholds], specific_so_far)


def _counts(curve: RocCurve, positive: Flags) -> tuple[Floats, Floats]:
    """Returns the number of true alarms, and of all alarms, at each threshold."""
    found = curve.sensitivity * positive.sum()
    return found, found + (1 - curve.specificity) * (~positive).sum()
