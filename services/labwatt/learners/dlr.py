"""Density-based logistic regression (Chen et al., 2013), and its binned, sparse form."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from scipy.optimize import minimize
from sklearn.utils import check_scalar

from labwatt.core.arrays import Floats, Indices
from labwatt.learners.additive import AdditiveClassifier
from labwatt.learners.evidence import Histogram
from labwatt.learners.weights import Weights, fit_weights, log_loss

_MOST_ROUNDS = 5
_STEPS_PER_ROUND = 5
# A round that lowers the loss by less than this share is the last.
_STALLED = 1e-3
# The logarithm of a bandwidth stays within this distance of that of Silverman's rule.
_FURTHEST_LOG_FACTOR = 5.0


class DensityLogisticClassifier(AdditiveClassifier):
    """Weighs each field's kernel estimate of the risk, and learns the kernels' bandwidths.

    Args:
        l2: The penalty on half the squared weights, against the summed log-loss.
        max_bins: The most points at which a number's curve is tabulated.
        categorical: The columns that hold category codes.
        random_state: Seeds the folds that keep a row's label out of its own evidence.
    """

    def __init__(
        self,
        *,
        l2: float = 1.0,
        max_bins: int = 128,
        categorical: Sequence[int] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.l2 = l2
        self.max_bins = max_bins
        self.categorical = categorical
        self.random_state = random_state

    def _learn(
        self, fields: Sequence[Histogram], labels: Indices, start: Weights
    ) -> tuple[Floats, Weights]:
        check_scalar(self.l2, "l2", Real, min_val=0)
        bandwidths = np.array([field.silverman_bandwidth for field in fields])
        weights, previous_loss = start, np.inf
        for rounds_left in reversed(range(_MOST_ROUNDS + 1)):
            evidence = _held_out_evidence(fields, bandwidths, start)
            weights = fit_weights(evidence, labels, weights, penalty=self.l2, sparse=False)
            scores = weights.scores(evidence)
            loss, _ = log_loss(scores, labels)
            if not rounds_left or loss > previous_loss * (1 - _STALLED):
                break
            previous_loss = loss
            bandwidths = _improve_bandwidths(fields, bandwidths, weights, scores, labels)
        return bandwidths, weights


class BinnedDensityLogisticClassifier(AdditiveClassifier):
    """Weighs smoothed histograms. No weight is negative, and a field of weight 0 is left out.

    Args:
        l1: The penalty on the weights' sum, against the summed log-loss. More keeps fewer fields.
        max_bins: The most bins for a number.
        categorical: The columns that hold category codes.
        random_state: Seeds the folds that keep a row's label out of its own evidence.
    """

    def __init__(
        self,
        *,
        l1: float = 1.0,
        max_bins: int = 64,
        categorical: Sequence[int] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.l1 = l1
        self.max_bins = max_bins
        self.categorical = categorical
        self.random_state = random_state

    def _learn(
        self, fields: Sequence[Histogram], labels: Indices, start: Weights
    ) -> tuple[Floats, Weights]:
        check_scalar(self.l1, "l1", Real, min_val=0)
        bandwidths = np.array([field.likeliest_bandwidth() for field in fields])
        evidence = _held_out_evidence(fields, bandwidths, start)
        return bandwidths, fit_weights(evidence, labels, start, penalty=self.l1, sparse=True)


def _held_out_evidence(fields: Sequence[Histogram], bandwidths: Floats, like: Weights) -> Floats:
    """Returns each row's out-of-fold evidence, with the shape [scores, fields, rows]."""
    evidence = np.empty((*like.by_field.shape, fields[0].rows))
    for index, field in enumerate(fields):
        evidence[:, index] = field.held_out(bandwidths[index]).T
    return evidence


def _improve_bandwidths(
    fields: Sequence[Histogram],
    bandwidths: Floats,
    weights: Weights,
    scores: Floats,
    labels: Indices,
) -> Floats:
    """Returns the bandwidths after a few gradient steps on the held-out loss, at fixed weights.

    A standard normal prior on each bandwidth's log-factor from Silverman's rule keeps a small
    table from fitting its noise.
    """
    smooth = [index for index, field in enumerate(fields) if field.is_smooth]
    if not smooth:
        return bandwidths
    silverman = np.array([fields[index].silverman_bandwidth for index in smooth])

    def smooth_part(widths: Floats) -> Floats:
        part = np.zeros_like(scores)
        for index, width in zip(smooth, widths, strict=True):
            part += (fields[index].held_out(width) * weights.by_field[:, index]).T
        return part

    fixed_part = scores - smooth_part(bandwidths[smooth])

    def objective(log_factors: Floats) -> tuple[float, Floats]:
        widths = silverman * np.exp(log_factors)
        loss, residuals = log_loss(fixed_part + smooth_part(widths), labels)
        slopes = [
            np.vdot(fields[index].held_out_slope(width) * weights.by_field[:, index], residuals.T)
            for index, width in zip(smooth, widths, strict=True)
        ]
        return loss + float(log_factors @ log_factors) / 2, log_factors + slopes

    result = minimize(
        objective,
        np.log(bandwidths[smooth] / silverman),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-_FURTHEST_LOG_FACTOR, _FURTHEST_LOG_FACTOR)] * len(smooth),
        options={"maxiter": _STEPS_PER_ROUND},
    )
    improved = bandwidths.copy()
    improved[smooth] = silverman * np.exp(result.x)
    return improved
