"""A graph that does not give its model's answers is never saved."""

import numpy as np
import pytest
from scipy.special import expit

from labwatt.core.errors import ModelError
from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export
from labwatt.training.export.graph import float32, int64

FEATURES = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
WEIGHTS = np.array([[1.0], [-2.0], [0.5]])
CALIBRATION = Calibration(0.5, np.array([0.25]))


class Linear:
    """A sound model, in which a missing value counts as zero."""

    baseline = np.zeros(1)

    def scores(self, features):
        return np.nan_to_num(features) @ WEIGHTS

    def write_inputs(self, graph):
        missing = graph.add("IsNaN", graph.features)
        return graph.add("Where", missing, float32(0), graph.features)

    def write(self, graph):
        return graph.affine(self.write_inputs(graph), WEIGHTS, [0])

    def write_contributions(self, graph):
        parts = graph.add("Mul", self.write_inputs(graph), float32(WEIGHTS.T))
        return graph.add("Unsqueeze", parts, int64([1]))


class WrongWeights(Linear):
    def write(self, graph):
        return graph.affine(self.write_inputs(graph), 1.01 * WEIGHTS, [0])


class ForgetsGaps(Linear):
    def write_inputs(self, graph):
        return graph.features


class DependsOnItsBatch(Linear):
    def scores(self, features):
        return super().scores(features) - super().scores(features).mean()

    def write(self, graph):
        scores = super().write(graph)
        return graph.add("Sub", scores, graph.add("ReduceMean", scores))


class WrongExplanation(Linear):
    baseline = np.array([0.1])


def test_a_sound_graph_gives_the_calibrated_probabilities():
    exported, probabilities = export(Linear(), CALIBRATION, FEATURES, FEATURES)
    assert probabilities[:, 1:] == pytest.approx(expit(0.5 * FEATURES @ WEIGHTS + 0.25), abs=1e-6)
    assert exported.explainer


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (WrongWeights(), "differs from the trained model"),
        (ForgetsGaps(), "differs from the trained model"),
        (DependsOnItsBatch(), "differs alone and in a batch"),
        (WrongExplanation(), "differs from its explanation"),
    ],
)
def test_a_faulty_graph_is_refused(model, problem):
    with pytest.raises(ModelError, match=problem):
        export(model, CALIBRATION, FEATURES, FEATURES)
