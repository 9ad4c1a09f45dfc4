"""Chooses the cutoff between positive and negative. A score at the cutoff is positive."""

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.roc import RocCurve, roc_curve

BOOTSTRAP_SAMPLES = 200


def best_cutoff(thresholds: Floats, merits: Floats | Integers | Flags) -> float:
    """Returns a cutoff for the highest of the thresholds that have the greatest merit.

    Every kind of task sets its cutoffs by this rule, and differs only in what counts as merit.
    `thresholds` are the distinct scores, from the highest down. The cutoff lies halfway to the
    next one, so that rounding cannot move a score across it.
    """
    best = int(np.argmax(merits))
    return float(thresholds[best : best + 2].mean())


def choose_cutoff(positive: Flags, scores: Floats, sensitivity: float | None = None) -> float:
    """Returns the highest cutoff that reaches `sensitivity`, or without one, Youden's cutoff."""
    curve = roc_curve(positive, scores)
    return best_cutoff(curve.thresholds, _merits(curve, sensitivity))


def specificity_at(positive: Flags, scores: Floats, sensitivity: float) -> float:
    """Returns the specificity at the highest cutoff that reaches `sensitivity`."""
    curve = roc_curve(positive, scores)
    return float(curve.specificity[np.argmax(_merits(curve, sensitivity))])


def cutoff_stability(positive: Flags, scores: Floats, sensitivity: float | None = None) -> Figure:
    """Returns the cutoff, with the range in which it falls in 95% of bootstrap samples."""
    random = np.random.default_rng(0)
    classes = np.flatnonzero(positive), np.flatnonzero(~positive)
    cutoffs = []
    for _ in range(BOOTSTRAP_SAMPLES):
        sample = np.concatenate([random.choice(rows, len(rows)) for rows in classes])
        cutoffs.append(choose_cutoff(positive[sample], scores[sample], sensitivity))
    low, high = np.quantile(cutoffs, [0.025, 0.975])
    return Figure(value=choose_cutoff(positive, scores, sensitivity), low=low, high=high)


def _merits(curve: RocCurve, sensitivity: float | None) -> Floats | Flags:
    if sensitivity is None:
        return curve.sensitivity + curve.specificity
    return curve.sensitivity >= sensitivity
