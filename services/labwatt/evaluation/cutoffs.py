"""Where to draw the line between positive and negative. Positive is `score >= cutoff`."""

import numpy as np

from labwatt.core.arrays import Flags, Floats
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.roc import RocCurve, roc_curve

BOOTSTRAP_SAMPLES = 200


def choose_cutoff(positive: Flags, scores: Floats, sensitivity: float | None = None) -> float:
    """Youden's cutoff, or the highest that reaches `sensitivity`."""
    curve = roc_curve(positive, scores)
    point = _operating_point(curve, sensitivity)
    # Halfway to the next score, so that rounding cannot move a specimen across the line.
    return float(curve.thresholds[point : point + 2].mean())


def specificity_at(positive: Flags, scores: Floats, sensitivity: float) -> float:
    """The specificity at the highest cutoff that reaches `sensitivity`."""
    curve = roc_curve(positive, scores)
    return float(curve.specificity[_operating_point(curve, sensitivity)])


def cutoff_stability(positive: Flags, scores: Floats, sensitivity: float | None = None) -> Figure:
    """The cutoff, with the range in which it falls in 95% of bootstrap samples."""
    random = np.random.default_rng(0)
    classes = np.flatnonzero(positive), np.flatnonzero(~positive)
    cutoffs = []
    for _ in range(BOOTSTRAP_SAMPLES):
        sample = np.concatenate([random.choice(rows, len(rows)) for rows in classes])
        cutoffs.append(choose_cutoff(positive[sample], scores[sample], sensitivity))
    low, high = np.quantile(cutoffs, [0.025, 0.975])
    return Figure(value=choose_cutoff(positive, scores, sensitivity), low=low, high=high)


def _operating_point(curve: RocCurve, sensitivity: float | None) -> int:
    if sensitivity is None:
        return int(np.argmax(curve.sensitivity + curve.specificity))
    return int(np.argmax(curve.sensitivity >= sensitivity))
