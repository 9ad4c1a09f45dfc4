"""Measures calibration: whether outcomes happen as often as the probabilities say."""

import math

import numpy as np
from scipy.special import expit, logit

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.clusters import design_effect_of
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import Z_95, wilson

MOST_BINS = 10
LEAST_PER_BIN = 30
# A probability of 0 or 1 has no log-odds, so it is taken to be this far from certain.
_LEAST_CHANCE = 1e-6
_MOST_STEPS = 200


def reliability(happened: Flags, probabilities: Floats) -> list[tuple[float, Figure]]:
    """Returns the mean probability and the observed share in each of some equally filled bins."""
    bins = int(np.clip(len(probabilities) // LEAST_PER_BIN, 2, MOST_BINS))
    edges = np.quantile(probabilities, np.arange(1, bins) / bins)
    bin_of = edges.searchsorted(probabilities)
    points = []
    for index in np.unique(bin_of):
        rows = bin_of == index
        observed = wilson(int(happened[rows].sum()), int(rows.sum()))
        points.append((float(probabilities[rows].mean()), observed))
    return points


def calibration_line(
    happened: Flags, probabilities: Floats, patients: Integers
) -> dict[str, Figure]:
    """Returns the calibration "slope" and "intercept", or those that these specimens can give.

    The slope is that of a logistic regression of the outcome on the model's log-odds, and is below
    1 if the probabilities are too extreme. The intercept is fitted with the slope held at 1, and is
    below 0 if they are too high.
    """
    if happened.all() or not happened.any():
        return {}
    log_odds = logit(np.clip(probabilities.astype(float), _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    ones = np.ones((len(log_odds), 1))
    line = {}
    # Unless the classes overlap, a steeper line always fits better, and there is no slope.
    with_it, without = log_odds[happened], log_odds[~happened]
    if with_it.min() < without.max() and without.min() < with_it.max():
        line["slope"] = _last_coefficient(happened, np.c_[ones, log_odds], 0.0, patients)
    line["intercept"] = _last_coefficient(happened, ones, log_odds, patients)
    return {name: figure for name, figure in line.items() if figure}


def _last_coefficient(
    happened: Flags, terms: Floats, offset: Floats | float, patients: Integers
) -> Figure | None:
    """Fits a logistic regression by Newton's method, and gives Wald's interval.

    It returns None if the fit does not settle. scikit-learn has neither offsets nor intervals.
    """
    weights = np.zeros(terms.shape[1])
    for _ in range(_MOST_STEPS):
        fitted = expit(terms @ weights + offset)
        covariance = np.linalg.pinv(terms.T * (fitted * (1 - fitted)) @ terms, hermitian=True)
        step = (happened - fitted) @ terms @ covariance
        if np.abs(step).max() < 1e-8:
            influence = (happened - fitted) * (terms @ covariance[:, -1])
            variance = covariance[-1, -1] * design_effect_of(influence, patients)
            value, margin = float(weights[-1]), Z_95 * math.sqrt(max(variance, 0.0))
            return Figure(value=value, low=value - margin, high=value + margin)
        # Far from the answer a whole step can overshoot, so the first ones are kept short.
        weights += step / max(1.0, np.abs(step).max())
    return None
