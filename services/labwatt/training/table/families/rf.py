"""Random forest."""

import math
from dataclasses import dataclass

from sklearn.ensemble import RandomForestClassifier

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import sklearn_tree, vote_scores, write_forest
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

SEARCH_TREES = 100
FINAL_TREES = 400
# The smallest leaf grows by a row for each this many training rows, which bounds a forest's memory.
ROWS_PER_SMALLEST_LEAF = 4000


@dataclass(frozen=True)
class Forest:
    """A scikit-learn random forest, as a `Fitted` model."""

    forest: RandomForestClassifier

    def scores(self, features: Matrix) -> Floats:
        return vote_scores(self.forest.predict_proba(features))

    def write(self, graph: FeatureGraph) -> str:
        return write_forest(graph, [sklearn_tree(tree) for tree in self.forest.estimators_])


class ForestFamily(Family):
    """Random forests, which are tuned with few trees and then refitted with more."""

    name = "rf"
    description = "Random forest"
    backend = "trees"
    in_default_set = True

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        fields = rows.features.shape[1]
        usual, leaf = math.isqrt(fields), math.ceil(len(rows) / ROWS_PER_SMALLEST_LEAF)
        if quick:
            return grid(trees=[30], fields_per_split=[usual], least_leaf_rows=[3 * leaf])
        return grid(
            trees=[SEARCH_TREES],
            fields_per_split=sorted({max(1, usual // 2), usual, min(fields, 2 * usual)}),
            least_leaf_rows=[4 * leaf, leaf],
        )

    def final_settings(self, settings: Settings, quick: bool) -> Settings:
        return settings if quick else settings | {"trees": FINAL_TREES}

    def fit(self, rows: LabelledRows, settings: Settings) -> Forest:
        forest = RandomForestClassifier(
            settings["trees"],
            criterion="entropy",
            max_features=settings["fields_per_split"],
            min_samples_leaf=settings["least_leaf_rows"],
            random_state=0,
        )
        return Forest(forest.fit(rows.features, rows.labels))


FAMILIES = [ForestFamily()]
