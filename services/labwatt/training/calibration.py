"""Turns a model's scores into probabilities.

Calibration is linear in the log-odds, so that the fields' contributions still add up afterwards.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from labwatt.core.arrays import Floats, Integers
from labwatt.training.export.graph import FeatureGraph

# The slope stays positive, so uninformative scores are flattened but never reversed.
LEAST_SLOPE = 0.01


@dataclass(frozen=True)
class Calibration:
    """Platt scaling. With more than two classes, it has one slope and an intercept per class."""

    slope: float
    intercepts: Floats

    @classmethod
    def learn(cls, scores: Floats, labels: Integers) -> "Calibration":
        """Fits the scaling to scores, which must come from models that never saw these rows."""
        # Dividing by the spread makes the fit converge alike for scores of any size.
        spread = float(scores.std()) if scores.std() > 1e-6 else 1.0
        logits = _logits(scores.astype(float)) / spread
        targets = _softened(labels, logits.shape[1])

        def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            logs = log_softmax(parameters[0] * logits + _logits(parameters[None, 1:]), axis=1)
            errors = (np.exp(logs) - targets) / len(labels)
            gradient = np.r_[(errors * logits).sum(), errors.sum(axis=0)[-scores.shape[1] :]]
            return -(targets * logs).sum() / len(labels), gradient

        start = np.r_[1.0, np.zeros(scores.shape[1])]
        bounds = [(LEAST_SLOPE, None)] + [(None, None)] * scores.shape[1]
        best = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-10).x
        return cls(float(best[0]) / spread, best[1:])

    def probabilities(self, scores: Floats) -> Floats:
        """Returns each class's probability, shaped `[rows, classes]`."""
        logits = _logits(self.slope * scores.astype(float) + self.intercepts)
        return np.asarray(softmax(logits, axis=1))

    def write(self, graph: FeatureGraph, scores: str) -> str:
        """Adds the nodes that compute `probabilities`, and returns the name of their output."""
        weights = _logits(self.slope * np.eye(len(self.intercepts)))
        logits = graph.affine(scores, weights, _logits(self.intercepts[None])[0])
        return graph.add("Softmax", logits, axis=1)


def _logits(scores: Floats) -> Floats:
    """Returns a column for each class. With two classes, the negative one's is zero."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def _softened(labels: Integers, classes: int) -> Floats:
    """Returns Platt's softened targets, so that a small, separable table cannot claim certainty."""
    counts = np.bincount(labels, minlength=classes)
    doubt = 1 / (counts[labels, None] + 2)
    shares = np.where(np.eye(classes, dtype=bool)[labels], 0, 1 if classes == 2 else counts)
    return np.asarray(
        np.eye(classes)[labels] * (1 - doubt) + doubt * shares / shares.sum(axis=1, keepdims=True)
    )
