"""Offers an imported model to the table trainer, as a family whose every fit is that model."""

from dataclasses import dataclass

import numpy as np
import onnx

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.imported import ImportRecord
from labwatt.core.arrays import Flags, Floats, Matrix
from labwatt.training.export.checked import probabilities_of
from labwatt.training.export.graph import FeatureGraph, float32
from labwatt.training.fitted import Fitted
from labwatt.training.imported.feeds import Feeds, can_score
from labwatt.training.table.family import Family, LabelledRows, Settings

# This is added to each probability, so that the logarithm of 0 is finite.
_FLOOR = 1e-7


@dataclass(frozen=True)
class _ToRecalibrate:
    """A wrapped model as a `Fitted` one, whose scores are the logarithms of its probabilities."""

    content: bytes
    session: Graph
    classes: int

    def scores(self, features: Matrix) -> Floats:
        logs: Floats = np.log(probabilities_of(self.session, features).astype(float) + _FLOOR)
        return np.diff(logs) if self.classes == 2 else logs

    def write(self, graph: FeatureGraph) -> str:
        logs = graph.log(graph.add("Add", self._include(graph), float32(_FLOOR)))
        return graph.affine(logs, [[-1], [1]], [0]) if self.classes == 2 else logs

    def _include(self, graph: FeatureGraph) -> str:
        return graph.include(onnx.load_from_string(self.content), {"features": graph.features})


class _AsGiven(_ToRecalibrate):
    """A wrapped model as a `Calibrated` one, whose probabilities are served as they are."""

    def graph(self) -> bytes:
        return self.content


class ImportedFamily(Family):
    """A model that is never trained. Cross-validation only sets its cutoff and its guard."""

    def __init__(
        self, name: str, content: bytes, classes: int, feeds: Feeds, record: ImportRecord
    ) -> None:
        self.name = name
        self.description = f"Imported {record.origin}"
        self.backend = "trees" if b"TreeEnsemble" in content else "neural"
        self.imported = record
        self.needed_fields = [feed.field.name for feed in feeds if feed and not feed.takes_gaps]
        self._feeds = feeds
        kind = _ToRecalibrate if record.recalibrated else _AsGiven
        self._fitted = kind(content, Graph(content), classes)

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        return [{}]

    def fit(self, rows: LabelledRows, settings: Settings) -> Fitted:
        return self._fitted

    def can_score(self, features: Matrix) -> Flags:
        return can_score(self._feeds, features)
