"""A trained XGBoost model, as both the table trainer and the early-warning trainer make one."""

from dataclasses import dataclass

import numpy as np
import xgboost

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import write_booster


@dataclass(frozen=True)
class Boosted:
    """The first `rounds` boosting rounds of a booster, as a `Fitted` model."""

    booster: xgboost.Booster
    rounds: int

    def scores(self, features: Matrix) -> Floats:
        margins = self.booster.inplace_predict(
            features, iteration_range=(0, self.rounds), predict_type="margin"
        )
        return np.asarray(margins).reshape(len(features), -1)

    def write(self, graph: FeatureGraph) -> str:
        return write_booster(graph, self.booster[: self.rounds])
