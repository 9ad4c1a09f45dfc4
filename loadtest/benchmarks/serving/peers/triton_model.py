"""A model for Triton's Python backend, which runs the graph that is saved beside it."""

from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton
from onnx_model import session


class TritonPythonModel:
    """The smallest Triton model that runs the graph once for a whole batch of requests."""

    def initialize(self, _arguments: object) -> None:
        """Opens the graph."""
        self._session = session(str(Path(__file__).with_name("graph.onnx")))

    def execute(self, requests: list[Any]) -> list[Any]:
        """Returns a response for each request, with the positive class's probability by row."""
        inputs = [request.inputs()[0].as_numpy() for request in requests]
        features = inputs[0] if len(inputs) == 1 else np.concatenate(inputs)
        [scores] = self._session.run(None, {"features": features})
        positive = scores[:, 1:].copy()
        responses, start = [], 0
        for rows in inputs:
            output = triton.Tensor("probability", positive[start : start + len(rows)])
            responses.append(triton.InferenceResponse([output]))
            start += len(rows)
        return responses
