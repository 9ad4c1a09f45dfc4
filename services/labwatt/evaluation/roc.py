"""The ROC curve and the area under it, with DeLong's variance.

`truth` holds class numbers, or flags. `scores` has a column per class, or is a vector for the
positive class. With more than two classes the area is the mean of each class against the rest.
At least two classes must be present.
"""

import math
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import Z_95

_MAX_VARIANCE_OF_A_SHARE = 0.25


@dataclass(frozen=True)
class RocCurve:
    """The sensitivity and specificity of `score >= threshold`, from the highest threshold down."""

    thresholds: Floats
    sensitivity: Floats
    specificity: Floats


def roc_curve(positive: Flags, scores: Floats) -> RocCurve:
    """Returns the curve through every distinct score. Both classes must be present."""
    thresholds, level = np.unique(scores, return_inverse=True)
    found = np.bincount(level[positive], minlength=len(thresholds))[::-1].cumsum()
    false = np.bincount(level[~positive], minlength=len(thresholds))[::-1].cumsum()
    return RocCurve(thresholds[::-1].astype(float), found / found[-1], 1 - false / false[-1])


def auroc(truth: Integers | Flags, scores: Floats, design_effect: float = 1.0) -> Figure:
    """Returns the area under the curve, with its 95% interval.

    `design_effect` multiplies the variance, for scores that are not independent.

    DeLong's variance vanishes as the area nears 0 or 1, however few the specimens are. So the
    interval never claims more than perfect separation of the same specimens would show.
    """
    area, influence = area_and_influence(truth, scores)
    half_width = Z_95 * _standard_error(truth, influence) * math.sqrt(design_effect)
    doubt = _doubt_if_perfect(truth)
    if half_width < 1e-12:
        half_width = doubt
    low, high = min(area - half_width, 1 - doubt), max(area + half_width, doubt)
    return Figure(value=area, low=max(0.0, low), high=min(1.0, high))


def auroc_difference(
    truth: Integers | Flags, one: Floats, other: Floats, design_effect: float = 1.0
) -> tuple[Figure, float]:
    """Returns `one`'s area less `other`'s on the same specimens, and the two-sided p-value.

    `design_effect` multiplies the variance, for specimens that share patients.
    """
    area, influence = area_and_influence(truth, one)
    other_area, other_influence = area_and_influence(truth, other)
    difference = area - other_area
    error = _standard_error(truth, influence - other_influence) * math.sqrt(design_effect)
    p_value = math.erfc(abs(difference) / error / math.sqrt(2)) if error else float(not difference)
    margin = Z_95 * error
    return Figure(value=difference, low=difference - margin, high=difference + margin), p_value


def _doubt_if_perfect(truth: Integers | Flags) -> float:
    """Returns how far below 1 the area may be if so many independent pairs all fall in order."""
    sizes = np.unique(truth, return_counts=True)[1]
    pairs = np.minimum(sizes, len(truth) - sizes)
    return float(np.mean(1 - 0.025 ** (1 / pairs)))


def area_and_influence(truth: Integers | Flags, scores: Floats) -> tuple[float, Floats]:
    """Returns the area, and how far each specimen moves it, from which its variance follows."""
    if scores.ndim == 1 or scores.shape[1] == 2:
        return _one_against_rest(truth == 1, scores if scores.ndim == 1 else scores[:, 1])
    parts = [_one_against_rest(truth == index, scores[:, index]) for index in np.unique(truth)]
    areas, influences = zip(*parts, strict=True)
    return float(np.mean(areas)), np.mean(influences, axis=0)


def _one_against_rest(positive: Flags, scores: Floats) -> tuple[float, Floats]:
    """Returns the area, and how far each specimen moves it."""
    above = _share_below(scores[~positive], scores[positive])
    below = 1 - _share_below(scores[positive], scores[~positive])
    area = float(above.mean())
    influence = np.empty(len(scores))
    influence[positive] = (above - area) / len(above)
    influence[~positive] = (below - area) / len(below)
    return area, influence


def _share_below(others: Floats, scores: Floats) -> Floats:
    """Returns the share of `others` that lies below each score. A tie counts as half."""
    ordered = np.sort(others)
    ranks = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
    return ranks / (2.0 * len(ordered))


def _standard_error(truth: Integers | Flags, influence: Floats) -> float:
    classes = np.unique(truth)
    areas_averaged = len(classes) if len(classes) > 2 else 1
    variance = 0.0
    for index in classes:
        in_class = influence[truth == index]
        if len(in_class) > 1:
            variance += len(in_class) * in_class.var(ddof=1)
        else:
            # One specimen shows nothing of how its class varies, so assume the worst.
            variance += _MAX_VARIANCE_OF_A_SHARE / areas_averaged**2
    return math.sqrt(variance)
