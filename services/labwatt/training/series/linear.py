"""Logistic regression in which a feature can add risk both when it is high and when it is low."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from labwatt.core.arrays import Floats, Floats32, Integers, Matrix
from labwatt.training.export.graph import FeatureGraph, float32, int64
from labwatt.training.series.examples import Examples

# This is scikit-learn's C, for features that lie between -1 and 1.
INVERSE_PENALTY = 0.01
_ROWS_FOR_SCALING = 5000


@dataclass(frozen=True)
class Scaling:
    """Squashes each feature that varies to between -1 and 1. The median and a gap both give 0."""

    columns: Integers
    medians: Floats32
    widths: Floats32

    @classmethod
    def learn(cls, features: Matrix) -> "Scaling":
        """Learns each feature's median and spread from a sample of the rows."""
        rows = np.random.default_rng(0).permutation(len(features))[:_ROWS_FOR_SCALING]
        sample = features[rows]
        columns = np.flatnonzero(np.fmax.reduce(sample) > np.fmin.reduce(sample))
        levels = np.nanquantile(sample[:, columns], [0, 0.1, 0.5, 0.9, 1], axis=0)
        least, low, medians, high, most = levels.reshape(5, -1)
        widths = np.where(high > low, high - low, most - least)
        return cls(columns, float32(medians), float32(widths))

    def __call__(self, features: Matrix) -> Floats32:
        distances = (features[:, self.columns] - self.medians) / self.widths
        return float32(np.nan_to_num(distances / (1 + np.abs(distances))))

    def write(self, graph: FeatureGraph) -> str:
        """Adds the nodes that scale the graph's features, and returns the name of their output."""
        centred = graph.add("Sub", graph.columns(self.columns), self.medians)
        squashed = graph.add("Softsign", graph.add("Div", centred, self.widths))
        return graph.add("Where", graph.add("IsNaN", squashed), float32(0), squashed)


@dataclass(frozen=True)
class Hinged:
    """An `Additive` model in which each scaled feature z adds `slope * z + bend * |z|`."""

    scaling: Scaling
    slopes: Floats
    bends: Floats
    baseline: Floats

    def scores(self, features: Matrix) -> Floats:
        scaled = self.scaling(features)
        log_odds = scaled @ self.slopes + np.abs(scaled) @ self.bends + self.baseline
        return np.asarray(log_odds)[:, None]

    def write(self, graph: FeatureGraph) -> str:
        total = graph.add("ReduceSum", self._write_parts(graph), int64([1]))
        return graph.add("Add", total, float32(self.baseline))

    def write_contributions(self, graph: FeatureGraph) -> str:
        # A feature that the model does not read takes its part from an added column of zeros.
        sources = np.full(graph.fields, len(self.slopes))
        sources[self.scaling.columns] = np.arange(len(self.slopes))
        padded = graph.add("Pad", self._write_parts(graph), int64([0, 0, 0, 1]))
        return graph.add("Gather", padded, int64(sources[None]), axis=1)

    def _write_parts(self, graph: FeatureGraph) -> str:
        scaled = self.scaling.write(graph)
        bent = graph.add("Mul", graph.add("Abs", scaled), float32(self.bends))
        return graph.add("Add", graph.add("Mul", scaled, float32(self.slopes)), bent)


def fit_linear(examples: Examples) -> Hinged:
    """Fits a ridge logistic regression to the scaled features and their absolute values."""
    scaling = Scaling.learn(examples.features)
    scaled = scaling(examples.features)
    model = LogisticRegression(C=INVERSE_PENALTY, tol=1e-3, max_iter=1000)
    model.fit(np.hstack([scaled, np.abs(scaled)]), examples.labels)
    slopes, bends = np.split(model.coef_[0], 2)
    return Hinged(scaling, slopes, bends, model.intercept_)
