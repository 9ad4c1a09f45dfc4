"""Density-based logistic regression, served as a look-up table for each field."""

from dataclasses import dataclass, replace

import numpy as np

from labwatt.core.arrays import Floats, Matrix
from labwatt.learners.additive import AdditiveClassifier
from labwatt.learners.dlr import BinnedDensityLogisticClassifier, DensityLogisticClassifier
from labwatt.training.export.graph import FeatureGraph, int64
from labwatt.training.export.trees import TreeArrays, write_sum
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

# Writing an ensemble with an output for each field takes memory in the square of their number.
_FIELDS_PER_ENSEMBLE = 32


@dataclass(frozen=True)
class LookUpTables:
    """A sum of one table look-up for each field, as an `Additive` model.

    In the graph each table is a binary search, which the runtime's tree operator does fastest.
    """

    model: AdditiveClassifier

    @classmethod
    def fit(cls, model: AdditiveClassifier, rows: LabelledRows) -> "LookUpTables":
        """Fits one of the additive learners to the rows."""
        model.set_params(categorical=np.flatnonzero(rows.category_sizes))
        return cls(model.fit(rows.features, rows.labels))

    @property
    def baseline(self) -> Floats:
        return self.model.baseline_

    def scores(self, features: Matrix) -> Floats:
        return self.model.decision_function(features).reshape(len(features), -1)

    def write(self, graph: FeatureGraph) -> str:
        searches = self._searches()
        in_use = [search for search in searches if search.values.any()]
        return write_sum(graph, in_use or searches[:1], self.baseline)

    def write_contributions(self, graph: FeatureGraph) -> str:
        searches, blocks = self._searches(), []
        for first in range(0, len(searches), _FIELDS_PER_ENSEMBLE):
            block = searches[first : first + _FIELDS_PER_ENSEMBLE]
            apart = [
                replace(search, values=np.asarray(np.kron(search.values, own_output), np.float64))
                for search, own_output in zip(block, np.eye(len(block)), strict=True)
            ]
            flat = write_sum(graph, apart, np.zeros(1))
            blocks.append(graph.add("Reshape", flat, int64([-1, len(self.baseline), len(block)])))
        return graph.add("Concat", *blocks, axis=2)

    def _searches(self) -> list[TreeArrays]:
        fields = zip(self.model.bins_, self.model.tables_, strict=True)
        return [_search(column, bins.edges, table) for column, (bins, table) in enumerate(fields)]


def _search(column: int, edges: Matrix, table: Floats) -> TreeArrays:
    """Returns a balanced tree over a field's bins.

    Its root splits off the missing values, whose bin is the last.
    """
    ceilings = np.append(np.nextafter(edges, np.float32(np.inf)), np.inf)
    spans = [range(len(table))]
    left, threshold = [], []
    for span in spans:  # The list grows as nodes are split.
        if len(span) == 1:
            left.append(-1)
            threshold.append(0.0)
        else:
            middle = len(span) - 1 if len(spans) == 1 else len(span) // 2
            left.append(len(spans))
            threshold.append(ceilings[span[middle - 1]])
            spans += [span[:middle], span[middle:]]
    return TreeArrays(
        feature=np.full(len(spans), column),
        threshold=np.array(threshold),
        left=np.array(left),
        right=np.array(left) + 1,
        missing_goes_left=np.zeros(len(spans), bool),
        values=table[[span[0] for span in spans]],
    )


class DensityFamily(Family):
    """Density-based logistic regression, tuned for its ridge penalty."""

    name = "dlr"
    description = "Density-based logistic regression"

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        return grid(l2=[3.0] if quick else [30.0, 3.0, 0.3])

    def fit(self, rows: LabelledRows, settings: Settings) -> LookUpTables:
        return LookUpTables.fit(DensityLogisticClassifier(**settings), rows)


class BinnedDensityFamily(Family):
    """The binned form, whose lasso penalty leaves out the fields that do not help."""

    name = "dlr-b"
    description = "Density-based logistic regression, binned and sparse"
    in_default_set = True

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        return grid(l1=[1.0] if quick else [10.0, 3.0, 1.0, 0.1])

    def fit(self, rows: LabelledRows, settings: Settings) -> LookUpTables:
        return LookUpTables.fit(BinnedDensityLogisticClassifier(**settings), rows)


FAMILIES = [DensityFamily(), BinnedDensityFamily()]
