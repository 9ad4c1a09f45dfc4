"""Random kitchen sinks: a linear model of random Fourier features."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats, Matrix
from labwatt.learners.kitchen_sinks import LIMIT, RandomKitchenSinksClassifier
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

COSINES = 500
# A fit holds 4 kB of cosines for each row.
MOST_ROWS = 200_000


@dataclass(frozen=True)
class KitchenSinks:
    """Random kitchen sinks, as a `Fitted` model.

    The graph works in float64, since in float32 a sum of so many terms would vary with the batch.
    """

    model: RandomKitchenSinksClassifier

    def scores(self, features: Matrix) -> Floats:
        return self.model.decision_function(features).reshape(len(features), -1)

    def write(self, graph: FeatureGraph) -> str:
        sampler, linear = self.model.sampler_, self.model.linear_
        encoded = self._write_encoded(graph)
        angles = graph.add("Gemm", encoded, sampler.random_weights_, sampler.random_offset_)
        weights = linear.coef_.T * np.sqrt(2 / sampler.n_components)
        scores = graph.add("Gemm", graph.add("Cos", angles), weights, linear.intercept_)
        return graph.to_float(scores)

    def _write_encoded(self, graph: FeatureGraph) -> str:
        model, parts = self.model, []
        if len(model.means_):
            numbers = graph.columns(np.flatnonzero(~model.is_categorical_))
            centred = graph.add("Sub", graph.to_double(numbers), model.means_)
            filled = graph.add("Where", graph.add("IsNaN", numbers), np.array(0.0), centred)
            scaled = graph.add("Mul", filled, model.scales_)
            parts.append(graph.add("Clip", scaled, np.array(-LIMIT), np.array(LIMIT)))
        if len(model.category_codes_):
            words = graph.columns(model.category_columns_)
            parts.append(graph.to_double(graph.add("Equal", words, model.category_codes_)))
        return graph.add("Concat", *parts, axis=1)


class KitchenSinksFamily(Family):
    """Random kitchen sinks, tuned for their penalty and the kernel's width."""

    name = "rks"
    description = "Random kitchen sinks"

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        if quick:
            return grid(cosines=[COSINES // 5], gamma=[0.2], c=[10.0])
        return grid(cosines=[COSINES], gamma=[0.1, 0.5], c=[3.0, 30.0])

    def too_slow(self, rows: LabelledRows) -> str | None:
        if len(rows) > MOST_ROWS:
            return f"it needs too much memory for more than {MOST_ROWS:,} rows"
        return None

    def fit(self, rows: LabelledRows, settings: Settings) -> KitchenSinks:
        model = RandomKitchenSinksClassifier(
            settings["cosines"],
            gamma=settings["gamma"],
            C=settings["c"],
            categorical=np.flatnonzero(rows.category_sizes).tolist(),
        )
        return KitchenSinks(model.fit(rows.features, rows.labels))


FAMILIES = [KitchenSinksFamily()]
