"""Logistic regression on the fields' evidence, which has its own column for each score."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from labwatt.core.arrays import Floats, Indices


@dataclass(frozen=True)
class Weights:
    """The intercept of each score, and the weight that it gives to each field's evidence."""

    baseline: Floats  # [scores]
    by_field: Floats  # [scores, fields]

    def scores(self, evidence: Floats) -> Floats:
        """Returns an array [scores, rows], given evidence of the shape [scores, fields, rows]."""
        return np.asarray(self.baseline[:, None] + (self.by_field[:, None] @ evidence)[:, 0])


def log_loss(scores: Floats, labels: Indices) -> tuple[float, Floats]:
    """Returns the summed loss, and its derivative with respect to each score."""
    if len(scores) == 1:
        return float(np.logaddexp(0, scores * (1 - 2 * labels)).sum()), expit(scores) - labels
    truth = labels, np.arange(len(labels))
    log_probabilities = log_softmax(scores, axis=0)
    residuals = np.exp(log_probabilities)
    residuals[truth] -= 1
    return float(-log_probabilities[truth].sum()), residuals


def fit_weights(
    evidence: Floats, labels: Indices, start: Weights, *, penalty: float, sparse: bool
) -> Weights:
    """Minimises the loss plus `penalty` times the weights' sum (sparse) or half their squares.

    Sparse weights may not be negative, which makes their L1 norm smooth.
    """
    scores, _, rows = evidence.shape
    # The optimiser sees every field at one scale; weak fields would otherwise converge slowly.
    spread = np.sqrt((np.einsum("sfr,sfr->sf", evidence, evidence) + penalty + 1) / rows)

    def unpack(point: Floats) -> Weights:
        return Weights(point[:scores], point[scores:].reshape(spread.shape) / spread)

    def objective(point: Floats) -> tuple[float, Floats]:
        weights = unpack(point)
        loss, residuals = log_loss(weights.scores(evidence), labels)
        loss += penalty * (weights.by_field if sparse else weights.by_field**2 / 2).sum()
        slopes = (evidence @ residuals[..., None])[..., 0]
        slopes += penalty * (1 if sparse else weights.by_field)
        return loss / rows, np.append(residuals.sum(axis=1), slopes / spread) / rows

    result = minimize(
        objective,
        np.append(start.baseline, start.by_field * spread),
        jac=True,
        method="L-BFGS-B",
        bounds=[(None, None)] * scores + [(0 if sparse else None, None)] * spread.size,
        options={"maxiter": 500, "ftol": 1e-8},
    )
    return unpack(result.x)
