"""Gradient-boosted trees: one family tuned for accuracy, and one for accuracy and cost."""

import math
from collections.abc import Iterator

import xgboost

from labwatt.training.boosted_trees import Boosted
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

# A lean model must gain this much in score to be worth twice the work.
GAIN_PER_DOUBLING = 0.003


class BoostedFamily(Family):
    """XGBoost. The first few rounds of each fit are candidates too, at no further cost."""

    name = "xgb"
    description = "Gradient-boosted trees"
    backend = "trees"
    in_default_set = True
    stage_rounds: tuple[int, ...] = (50, 100, 200, 300)

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        if quick:
            return grid(rounds=[60], depth=[4], rate=[0.1], field_share=[0.3])
        return grid(rounds=[400], depth=[3, 6, 9], rate=[0.03], field_share=[0.1, 0.3, 0.7])

    def fit(self, rows: LabelledRows, settings: Settings) -> Boosted:
        parameters = {
            "max_depth": settings["depth"],
            "learning_rate": settings["rate"],
            "colsample_bynode": settings["field_share"],
            "subsample": 0.8,
            "max_bin": 64,
            "nthread": 1,
            "seed": 0,
        }
        if rows.classes == 2:
            parameters |= {"objective": "binary:logistic"}
        else:
            parameters |= {"objective": "multi:softprob", "num_class": rows.classes}
        data = xgboost.DMatrix(rows.features, rows.labels, nthread=1)
        return Boosted(xgboost.train(parameters, data, settings["rounds"]), settings["rounds"])

    def stages(self, fitted: Boosted, settings: Settings) -> Iterator[tuple[Settings, Boosted]]:
        earlier = [rounds for rounds in self.stage_rounds if rounds < fitted.rounds]
        for rounds in [*earlier, fitted.rounds]:
            yield settings | {"rounds": rounds}, Boosted(fitted.booster, rounds)


class LeanFamily(BoostedFamily):
    """XGBoost with a penalty on the number of comparisons that it makes for each specimen."""

    name = "xgb-lean"
    description = "Gradient-boosted trees, chosen for cost as well as accuracy"
    stage_rounds = (10, 15, 20, 30, 40, 60, 80)

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        if quick:
            return grid(rounds=[20], depth=[3], rate=[0.3], field_share=[0.5])
        return grid(rounds=[100], depth=[2, 4, 6], rate=[0.1, 0.2], field_share=[0.2, 0.6])

    def handicap(self, settings: Settings) -> float:
        # Comparisons per specimen stand in for joules: a timing would make training unrepeatable.
        return GAIN_PER_DOUBLING * math.log2(settings["rounds"] * settings["depth"])


FAMILIES = [BoostedFamily(), LeanFamily()]
