"""Support vector machine with a Gaussian kernel."""

import math
from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.table.encoding import Encoding
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

# Training takes about rows² × (fields + a fixed part) steps for each score.
_MOST_STEPS = 1e10
_FIXED_STEPS = 100


@dataclass(frozen=True)
class SupportVectors:
    """A kernel machine, as a `Fitted` model. Its vectors are encoded training rows."""

    encoding: Encoding
    gamma: float
    vectors: Floats
    # This is shaped [vectors, scores].
    weights: Floats
    biases: Floats

    def scores(self, features: Matrix) -> Floats:
        kernel = rbf_kernel(self.encoding(features).astype(float), self.vectors, self.gamma)
        return np.asarray(kernel @ self.weights + self.biases)

    def write(self, graph: FeatureGraph) -> str:
        # -|x - v|² = 2 x·v - |v|² - |x|², which needs only matrix products.
        # It runs in float64, since the score is a small difference between many large terms.
        point, gamma = graph.to_double(self.encoding.write(graph)), self.gamma
        lengths = np.square(self.vectors).sum(axis=1)
        shared = graph.add("Gemm", point, 2 * gamma * self.vectors.T, -gamma * lengths)
        squares = graph.add("Mul", point, point)
        own = graph.add("MatMul", squares, np.full((self.vectors.shape[1], 1), -gamma))
        kernel = graph.add("Exp", graph.add("Add", shared, own))
        return graph.to_float(graph.add("Gemm", kernel, self.weights, self.biases))


class SupportVectorFamily(Family):
    """Support vector machines, tuned for their penalty and the kernel's width."""

    name = "svm"
    description = "Support vector machine"
    holds_training_rows = True

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        if quick:
            return grid(c=[1.0], sharpness=[1.0])
        return grid(c=[1.0, 10.0], sharpness=[0.25, 1.0, 2.0])

    def fit(self, rows: LabelledRows, settings: Settings) -> SupportVectors:
        points = rows.encoding(rows.features).astype(float)
        gamma = settings["sharpness"] / max(points.var(axis=0).sum(), 1e-6)
        scored = _scored_classes(rows)
        weights, biases = np.zeros((len(rows), len(scored))), np.zeros(len(scored))
        for column, label in enumerate(scored):
            machine = SVC(C=settings["c"], gamma=gamma).fit(points, rows.labels == label)
            weights[machine.support_, column] = machine.dual_coef_[0]
            biases[column] = machine.intercept_[0]
        used = weights.any(axis=1)
        return SupportVectors(rows.encoding, gamma, points[used], weights[used], biases)

    def too_slow(self, rows: LabelledRows) -> str | None:
        steps_per_pair = (rows.features.shape[1] + _FIXED_STEPS) * len(_scored_classes(rows))
        most_rows = round(math.sqrt(_MOST_STEPS / steps_per_pair), -2)
        if len(rows) <= most_rows:
            return None
        return f"its time grows with the square of the rows, too slow here beyond {most_rows:,.0f}"


def _scored_classes(rows: LabelledRows) -> list[int]:
    """Returns the classes that get a machine, each of which is trained against the rest."""
    return [1] if rows.classes == 2 else list(range(rows.classes))


FAMILIES = [SupportVectorFamily()]
