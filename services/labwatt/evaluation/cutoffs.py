"""Chooses the cutoff between positive and negative. A score at the cutoff is positive."""

import math
from collections.abc import Callable

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.roc import RocCurve, roc_curve

BOOTSTRAP_SAMPLES = 200
# A specificity is one less a share, which rounding can leave just short of the number asked for.
_ROUNDING = 1e-12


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


def choose_grey_zone(
    positive: Flags, scores: Floats, sensitivity: float, specificity: float
) -> tuple[float, float]:
    """Returns the rule-out and the rule-in cutoff of the narrowest zone that reaches both figures.

    A very good model reaches both at one cutoff. Its zone is then empty: both cutoffs are
    Youden's, or the nearest to it that reaches both figures.
    """
    curve = roc_curve(positive, scores)
    rule_out = best_cutoff(curve.thresholds, _merits(curve, sensitivity))
    specific_enough = int((curve.specificity >= specificity - _ROUNDING).sum())
    if specific_enough:
        rule_in = float(curve.thresholds[specific_enough - 1 : specific_enough + 1].mean())
    else:
        # Too many negatives share the highest score, so nothing that was seen can be ruled in.
        highest = float(curve.thresholds[0])
        rule_in = max((highest + 1) / 2, math.nextafter(highest, math.inf))
    if rule_out < rule_in:
        return rule_out, rule_in
    youden = best_cutoff(curve.thresholds, _merits(curve, None))
    single = min(max(youden, rule_in), rule_out)
    return single, single


def specificity_at(positive: Flags, scores: Floats, sensitivity: float) -> float:
    """Returns the specificity at the highest cutoff that reaches `sensitivity`."""
    curve = roc_curve(positive, scores)
    return float(curve.specificity[np.argmax(_merits(curve, sensitivity))])


def cutoff_stability(positive: Flags, cutoff_of: Callable[[Integers], float]) -> Figure:
    """Returns the cutoff, with the range in which it falls in 95% of bootstrap samples.

    `cutoff_of` chooses a cutoff from the specimens whose positions it is given.
    """
    random = np.random.default_rng(0)
    classes = np.flatnonzero(positive), np.flatnonzero(~positive)
    cutoffs = []
    for _ in range(BOOTSTRAP_SAMPLES):
        sample = np.concatenate([random.choice(rows, len(rows)) for rows in classes])
        cutoffs.append(cutoff_of(sample))
    low, high = np.quantile(cutoffs, [0.025, 0.975])
    return Figure(value=cutoff_of(np.arange(len(positive))), low=low, high=high)


def _merits(curve: RocCurve, sensitivity: float | None) -> Floats | Flags:
    if sensitivity is None:
        return curve.sensitivity + curve.specificity
    return curve.sensitivity >= sensitivity
