"""Logistic regression. This is the smallest complete example of a model family."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph, float32, int64
from labwatt.training.table.encoding import Encoding
from labwatt.training.table.family import Family, LabelledRows, Settings, grid


@dataclass(frozen=True)
class Linear:
    """A linear model of the encoded features, as an `Additive` model."""

    encoding: Encoding
    # This is shaped [encoded columns, scores].
    weights: Floats
    baseline: Floats

    def scores(self, features: Matrix) -> Floats:
        return self.encoding(features) @ self.weights + self.baseline

    def write(self, graph: FeatureGraph) -> str:
        return graph.affine(self.encoding.write(graph), self.weights, self.baseline)

    def write_contributions(self, graph: FeatureGraph) -> str:
        encoded = graph.add("Unsqueeze", self.encoding.write(graph), int64([1]))
        terms = graph.add("Mul", encoded, float32(self.weights.T))
        if np.array_equal(self.encoding.fields, np.arange(graph.fields)):
            return terms
        belongs_to_field = self.encoding.fields[:, None] == np.arange(graph.fields)
        return graph.add("MatMul", terms, float32(belongs_to_field))


class LogisticFamily(Family):
    """Ridge logistic regression, tuned for the strength of its penalty."""

    name = "lr"
    description = "Logistic regression"
    in_default_set = True

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        return grid(c=[1.0] if quick else [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0])

    def fit(self, rows: LabelledRows, settings: Settings) -> Linear:
        model = LogisticRegression(C=settings["c"], max_iter=1000)
        model.fit(rows.encoding(rows.features), rows.labels)
        return Linear(rows.encoding, model.coef_.T, model.intercept_)


FAMILIES = [LogisticFamily()]
