"""A row's label is the same in any batch, even if its probability is within rounding of another."""

import numpy as np
import pytest

from labwatt.backends.formats import load_runtime
from labwatt.backends.onnx_runtime import Graph, OnnxRuntime
from labwatt.bundle.model import Model
from labwatt.bundle.series import SeriesSpec
from labwatt.series.features import FeatureMaker, Sign, history_rows
from labwatt.series.history import History
from tests.support.bundles import card, logistic_graph

ROWS = np.float32([[-2], [0], [3]])


@pytest.mark.parametrize(
    "cutoffs",
    [
        pytest.param({"cutoff": 0.5}, id="at the cutoff"),
        pytest.param({"cutoff": None}, id="between two classes"),
        pytest.param({"cutoff": 0.8, "rule_out_cutoff": 0.5}, id="at the rule-out cutoff"),
        pytest.param({"cutoff": 0.5, "rule_out_cutoff": 0.3}, id="at the rule-in cutoff"),
    ],
)
def test_a_close_call_gets_the_answer_that_it_would_get_alone(cutoffs, monkeypatch):
    graph, inputs = logistic_graph([1], 0), {"features": ROWS}
    exact = Graph(graph)(inputs)
    runtime = OnnxRuntime(Model(card("lr").model_copy(update=cutoffs), graph, inputs, exact))
    # Whether a batch really rounds otherwise depends on the processor.
    rounded = exact["probabilities"] + np.float32([1e-6, -1e-6])
    monkeypatch.setattr(runtime, "_evaluate", lambda _: {"probabilities": rounded.copy()})
    found = runtime.run(inputs).tensors["probabilities"]
    np.testing.assert_equal(found, [rounded[0], [0.5, 0.5], rounded[2]])


def test_a_smoothed_risk_at_the_cutoff_is_made_of_hours_that_ran_alone(monkeypatch):
    # Each row is an hour's number and its log-odds. The second history averages 0.5 in hour 2.
    rows = np.float32([[1, 3], [2, 3], [1, -2], [2, 2], [3, 3]])
    graph, inputs = logistic_graph([0, 1], 0), {"features": rows}
    alone = np.vstack([Graph(graph)({"features": row[None]})["probabilities"] for row in rows])
    model = Model(card("lr").model_copy(update={"cutoff": 0.5}), graph, inputs, {})
    runtime = load_runtime(model, SeriesSpec.model_construct(smoothing_weight=0.5))
    rounded = alone + np.float32([1e-6, -1e-6])
    monkeypatch.setattr(runtime, "_evaluate", lambda _: {"probabilities": rounded.copy()})
    found = runtime.run(inputs).tensors["probabilities"]
    np.testing.assert_equal(found, [*rounded[:2], *alone[2:4], rounded[4]])


def test_histories_are_told_apart_by_their_features():
    maker = FeatureMaker([Sign(name="pulse", fields=(0,), pace="charted")])
    histories = [History.of(np.array([end]), np.array([0]), np.ones(1)) for end in (2.5, 0.5, 1.5)]
    assert history_rows(maker.hourly(*histories)) == [slice(0, 3), slice(3, 4), slice(4, 6)]
