"""FastForest, a random forest that is quicker to train."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph, float32
from labwatt.training.export.trees import TreeArrays, vote_scores, write_forest
from labwatt.training.table.families.rf import FINAL_TREES, ROWS_PER_SMALLEST_LEAF, SEARCH_TREES
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

if TYPE_CHECKING:
    from labwatt.learners.fastforest import FastForestClassifier


@dataclass(frozen=True)
class FastForest:
    """A FastForest, as a `Fitted` model.

    The graph's trees can only ask whether a value is below a threshold. So each category that a
    split tests for becomes a further column, which holds the distance of the row's code from it.
    That is under a half for the category itself, and NaN where the field is missing.
    """

    forest: "FastForestClassifier"

    def scores(self, features: Matrix) -> Floats:
        return vote_scores(self.forest.predict_proba(features))

    def write(self, graph: FeatureGraph) -> str:
        added_columns: dict[tuple[int, float], int] = {}
        trees = []
        for tree in self.forest.trees_:
            is_split = tree.column >= 0
            feature = tree.column.astype(np.int64)
            # The threshold overflows to infinity where a split sets missing values apart.
            with np.errstate(over="ignore"):
                threshold = np.nextafter(tree.threshold, np.float32(np.inf)).astype(float)
            for node in np.flatnonzero(is_split & self.forest.is_categorical_[tree.column]):
                category = tree.column[node], tree.threshold[node]
                feature[node] = added_columns.setdefault(
                    category, graph.fields + len(added_columns)
                )
                threshold[node] = 0.5
            left = np.where(is_split, tree.left, -1)
            shares = tree.shares.astype(float)
            trees.append(TreeArrays(feature, threshold, left, left + 1, tree.missing_left, shares))
        if not added_columns:
            return write_forest(graph, trees)
        columns, codes = zip(*added_columns, strict=True)
        distances = graph.add("Abs", graph.add("Sub", graph.columns(columns), float32(codes)))
        return write_forest(graph, trees, graph.add("Concat", graph.features, distances, axis=1))


class FastForestFamily(Family):
    """FastForests, which are tuned with few trees and then refitted with more."""

    name = "fastforest"
    description = "FastForest"
    backend = "trees"

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        leaf = math.ceil(len(rows) / ROWS_PER_SMALLEST_LEAF)
        if quick:
            return grid(trees=[30], least_leaf_rows=[2 * leaf])
        return grid(trees=[SEARCH_TREES], least_leaf_rows=[3 * leaf, leaf])

    def final_settings(self, settings: Settings, quick: bool) -> Settings:
        return settings if quick else settings | {"trees": FINAL_TREES}

    def fit(self, rows: LabelledRows, settings: Settings) -> FastForest:
        # Every run imports every family, but only a run of this one should load numba.
        from labwatt.learners.fastforest import FastForestClassifier

        forest = FastForestClassifier(
            settings["trees"],
            min_samples_leaf=settings["least_leaf_rows"],
            # Two words split the same way as two numbers.
            categorical=[column for column, size in enumerate(rows.category_sizes) if size > 2],
            n_jobs=1,
            random_state=0,
        )
        return FastForest(forest.fit(rows.features, rows.labels))


FAMILIES = [FastForestFamily()]
