"""What calibration and export need of a trained model, whichever trainer made it."""

from typing import Protocol, runtime_checkable

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph


class Fitted(Protocol):
    """A trained model that has not been calibrated yet."""

    def scores(self, features: Matrix) -> Floats:
        """Returns the model's raw scores for rows of features, any of which may be NaN.

        With two classes they are the log-odds of the positive class, shaped `[rows, 1]`. With
        more, they are the inputs to a softmax, shaped `[rows, classes]`.
        """

    def write(self, graph: FeatureGraph) -> str:
        """Adds the nodes that compute `scores` in float32, and returns the name of their output."""


@runtime_checkable
class Additive(Fitted, Protocol):
    """A model that can explain itself: its scores are a baseline plus a part for each field."""

    @property
    def baseline(self) -> Floats:
        """The part of each score that does not depend on any field."""

    def write_contributions(self, graph: FeatureGraph) -> str:
        """Adds the nodes that compute each field's part, as float32 `[rows, scores, fields]`."""


@runtime_checkable
class Calibrated(Fitted, Protocol):
    """A model whose probabilities must be served as they are. Its scores are their logarithms."""

    def graph(self) -> bytes:
        """Returns the whole ONNX file, from `features` to `probabilities`."""
