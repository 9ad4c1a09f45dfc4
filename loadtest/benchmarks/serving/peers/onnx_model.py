"""The graph, for the tuned peers, run with the settings that labwatt uses."""

from typing import Any

import onnxruntime


def session(path: str) -> Any:
    """Opens a graph to run on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
