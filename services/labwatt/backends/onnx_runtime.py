"""Runs models of the format "onnx", which the `trees` and `neural` backends serve."""

from collections.abc import Iterable

import numpy as np
import onnxruntime

from labwatt.backends.runtime import Output
from labwatt.bundle.model import Model, Tensors
from labwatt.core.arrays import Floats, Floats32, Integers
from labwatt.core.errors import BundleError
from labwatt.series.features import history_rows
from labwatt.series.smoothing import smoothed

# This allows for another processor's rounding. A wrong graph or kernel is off by far more.
CHECK_TOLERANCE = 1e-4
# onnxruntime may round a row otherwise in a batch than alone. Training refuses a graph whose
# probabilities move by more than this.
BATCH_TOLERANCE = 1e-6
_CLOSE_CALL_MARGIN = 4 * BATCH_TOLERANCE


class Graph:
    """One ONNX graph, run on the calling thread."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # A pool would follow the host's cores instead of the container's, and spin while idle.
        options.intra_op_num_threads = 1
        # An arena would keep each model's largest batch in memory for good.
        options.enable_cpu_mem_arena = False
        # Planning memory for each shape of batch costs more than these small graphs save by it.
        options.enable_mem_pattern = False
        # Its own log could quote inputs; failures arrive as exceptions.
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, tensors: Tensors) -> Tensors:
        return dict(zip(self._outputs, self._session.run(self._outputs, tensors), strict=True))


class OnnxRuntime:
    """A model's graph and explainer, which load only if they reproduce their check outputs.

    With a `smoothing_weight` below 1, the rows are the hours of patients' histories, and it is
    their moving average that will be compared with the cutoff.
    """

    device_problem = ""

    def __init__(self, model: Model, smoothing_weight: float = 1) -> None:
        self._graph = _checked(model.graph, model)
        self._explainer = _checked(model.explainer, model) if model.explainer else self._graph
        self._cutoff, self._rule_out_cutoff = model.card.cutoff, model.card.rule_out_cutoff
        self._smoothing_weight = smoothing_weight

    def run(self, tensors: Tensors, explain: bool = False) -> Output:
        outputs = self._evaluate(tensors)
        if len(outputs["probabilities"]) > 1:
            self._settle_close_calls(tensors["features"], outputs["probabilities"])
        if explain:
            # The answer itself still comes from the model's own graph.
            outputs = self._explainer(tensors) | outputs
        return Output(outputs)

    def _evaluate(self, tensors: Tensors) -> Tensors:
        return self._graph(tensors)

    def _settle_close_calls(self, features: Floats32, probabilities: Floats32) -> None:
        """Runs alone each row that rounding could relabel, so that no label depends on a batch."""
        for row in self._close_calls(features, probabilities):
            probabilities[row] = self._graph({"features": features[row, None]})["probabilities"][0]

    def _close_calls(self, features: Floats32, probabilities: Floats32) -> Iterable[int]:
        if self._cutoff is None:
            ranked = np.sort(probabilities, axis=1)
            return _within_rounding(ranked[:, -1] - ranked[:, -2])
        if self._smoothing_weight == 1:
            close = _within_rounding(probabilities[:, 1] - self._cutoff)
            if self._rule_out_cutoff is None:
                return close
            return [*close, *_within_rounding(probabilities[:, 1] - self._rule_out_cutoff)]
        rows: list[int] = []
        for history in history_rows(features):
            averages = smoothed(probabilities[history, 1], self._smoothing_weight)
            close = _within_rounding(averages - self._cutoff)
            if len(close):
                # An average depends on every hour up to its own.
                rows += range(history.start, history.start + close[-1] + 1)
        return rows


def _within_rounding(differences: Floats | Floats32) -> Integers:
    return (np.abs(differences) <= _CLOSE_CALL_MARGIN).nonzero()[0]


def _checked(content: bytes, model: Model) -> Graph:
    graph = Graph(content)
    outputs = graph(model.check_inputs)
    for name, expected in model.check_outputs.items():
        if not np.allclose(outputs[name], expected, rtol=0, atol=CHECK_TOLERANCE):
            raise BundleError(
                f"{model.card.name} gives other answers on this machine than where it was "
                "trained: train it again with this release."
            )
    return graph
