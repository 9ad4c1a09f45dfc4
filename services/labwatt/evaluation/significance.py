"""Tests whether the differences between models are more than noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from labwatt.core.arrays import Floats
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.roc import auroc_difference

# The keys are pairs of models, and each pair is there in both orders.
PairedPValues = dict[tuple[str, str], float]


@dataclass(frozen=True)
class CostTests:
    """The p-values of the tests that compare the models' measured costs."""

    shapiro_p_by_model: dict[str, float]
    # This is None with fewer than three models.
    friedman_p: float | None
    wilcoxon_p: PairedPValues


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts p-values for multiple comparisons by Holm's method, keeping their order."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.minimum(1.0, np.maximum.accumulate(scaled))
    return [float(p) for p in adjusted[np.argsort(order)]]


def compare_aurocs(answers: dict[str, Answers]) -> PairedPValues:
    """Returns Holm-adjusted paired DeLong tests of models that answered the same specimens."""

    def p_value(one: Answers, other: Answers) -> float:
        rows = one.scored & other.scored
        scores = one.probabilities[rows], other.probabilities[rows]
        return auroc_difference(one.truth[rows], *scores)[1]

    return _adjusted({(a, b): p_value(answers[a], answers[b]) for a, b in combinations(answers, 2)})


def compare_costs(repeats: dict[str, Floats]) -> CostTests:
    """Runs rank tests on `repeats`, which holds each model's cost in the same rounds."""
    shapiro_p = {}
    for name, costs in repeats.items():
        # The costs are scaled, because the test takes values as small as joules for equal.
        shapiro_p[name] = float(stats.shapiro(costs / costs.mean()).pvalue)
    wilcoxon_p = {}
    for one, other in combinations(repeats, 2):
        wilcoxon_p[one, other] = _rank_test_p(stats.wilcoxon, repeats[one], repeats[other])
    friedman_p = None
    if len(repeats) > 2:
        friedman_p = _rank_test_p(stats.friedmanchisquare, *repeats.values())
    return CostTests(shapiro_p, friedman_p, _adjusted(wilcoxon_p))


def _rank_test_p(test: Callable[..., Any], *samples: Floats) -> float:
    """Equal samples have no ranks to test, and scipy would give NaN for them."""
    if all(np.array_equal(sample, samples[0]) for sample in samples):
        return 1.0
    return float(test(*samples).pvalue)


def _adjusted(p_values: PairedPValues) -> PairedPValues:
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    return adjusted | {(b, a): p for (a, b), p in adjusted.items()}
