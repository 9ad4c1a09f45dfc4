"""Likelihood ratios: how many times an answer multiplies the odds of the outcome."""

import math
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.evaluation.answers import INDETERMINATE, Answers
from labwatt.evaluation.clusters import design_effect_of
from labwatt.evaluation.proportions import Z_95

_NAME_BY_ANSWER = {1: "positive", 0: "negative", INDETERMINATE: "indeterminate"}


@dataclass(frozen=True)
class LikelihoodRatio:
    """A ratio with its 95% interval. Unlike a `Figure`, it may be infinite."""

    value: float
    low: float
    high: float


def likelihood_ratios(answers: Answers, patients: Integers) -> dict[str, LikelihoodRatio]:
    """Returns the ratio of each answer that was given: "positive", "negative", "indeterminate".

    Each is that answer's share of the positive specimens over its share of the negative ones.
    There is none unless the task has two classes and both occur.
    """
    positive = answers.truth == 1
    if answers.class_count != 2 or positive.all() or not positive.any():
        return {}
    ratios = {}
    for answer, name in _NAME_BY_ANSWER.items():
        if not (answers.called == answer).any():
            continue
        counts = []
        for members in (positive, ~positive):
            given = (answers.called[members] == answer).astype(np.float64)
            effect = design_effect_of(given - given.mean(), patients[members])
            counts += [float(given.sum()) / effect, len(given) / effect]
        ratios[name] = _ratio(*counts)
    return ratios


def _ratio(true: float, positives: float, false: float, negatives: float) -> LikelihoodRatio:
    """Uses the logarithmic interval of Simel, with half a specimen added if a count is extreme."""
    value = (true / positives) / (false / negatives) if false else math.inf
    is_extreme = true in (0, positives) or false in (0, negatives)
    half = 0.5 if is_extreme else 0.0
    a, m, b, n = true + half, positives + 2 * half, false + half, negatives + 2 * half
    centre, factor = (a / m) / (b / n), math.exp(Z_95 * math.sqrt(1 / a - 1 / m + 1 / b - 1 / n))
    return LikelihoodRatio(value, min(value, centre / factor), max(value, centre * factor))
