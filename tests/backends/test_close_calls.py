"""A row's label is the same in any batch, even if its probability is within rounding of another."""

import numpy as np
import pytest

from labwatt.backends.onnx_runtime import Graph, OnnxRuntime
from labwatt.bundle.model import Model
from tests.support.bundles import card, logistic_graph

ROWS = np.float32([[-2], [0], [3]])


@pytest.mark.parametrize("cutoff", [0.5, None], ids=["at the cutoff", "between two classes"])
def test_a_close_call_gets_the_answer_that_it_would_get_alone(cutoff, monkeypatch):
    graph, inputs = logistic_graph([1], 0), {"features": ROWS}
    exact = Graph(graph)(inputs)
    runtime = OnnxRuntime(
        Model(card("lr").model_copy(update={"cutoff": cutoff}), graph, inputs, exact)
    )
    # Whether a batch really rounds otherwise depends on the processor.
    rounded = exact["probabilities"] + np.float32([1e-6, -1e-6])
    monkeypatch.setattr(runtime, "_evaluate", lambda _: {"probabilities": rounded.copy()})
    found = runtime.run(inputs).tensors["probabilities"]
    np.testing.assert_equal(found, [rounded[0], [0.5, 0.5], rounded[2]])
