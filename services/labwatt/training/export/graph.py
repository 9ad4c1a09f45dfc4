"""A small way to write ONNX graphs, in which a tensor is its name."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
RUNTIME_DOMAIN = "com.microsoft"
_OPSET_BY_DOMAIN = {"": 21, ML_DOMAIN: 3, RUNTIME_DOMAIN: 1}
_IR_VERSION = 10


class GraphBuilder:
    features = "features"

    def __init__(self, fields: int) -> None:
        self.fields = fields
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, op: str, *inputs: str | NDArray[Any], domain: str = "", **attributes: Any) -> str:
        """Adds a node and returns its output. An array is a constant, of the type that it has."""
        return self.add_with_outputs(1, op, *inputs, domain=domain, **attributes)[0]

    def add_with_outputs(
        self, count: int, op: str, *inputs: str | NDArray[Any], domain: str = "", **attributes: Any
    ) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{op}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(op, names, outputs, domain=domain, **attributes))
        return outputs

    def affine(self, tensor: str, weights: ArrayLike, bias: ArrayLike) -> str:
        """`tensor @ weights + bias`."""
        return self.add("Gemm", tensor, float32(weights), float32(bias))

    def to_float(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.FLOAT)

    def to_double(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def columns(self, columns: ArrayLike) -> str:
        """These columns of the features."""
        if np.array_equal(columns, np.arange(self.fields)):
            return self.features
        return self.add("Gather", self.features, int64(columns), axis=1)

    def finish(self, **outputs: tuple[str, list[int | str]]) -> bytes:
        """Each keyword names a float32 output, and gives its tensor and its shape."""
        for name, (tensor, _) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            self._nodes,
            "labwatt",
            [describe(self.features, TensorProto.FLOAT, ["rows", self.fields])],
            [describe(name, TensorProto.FLOAT, shape) for name, (_, shape) in outputs.items()],
            self._constants,
        )
        domains = sorted({node.domain for node in self._nodes})
        has_newer_trees = any(node.op_type == "TreeEnsemble" for node in self._nodes)
        versions = _OPSET_BY_DOMAIN | ({ML_DOMAIN: 5} if has_newer_trees else {})
        opsets = [helper.make_opsetid(domain, versions[domain]) for domain in domains]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def float32(values: ArrayLike) -> NDArray[np.float32]:
    return np.asarray(values, np.float32)


def int64(values: ArrayLike) -> NDArray[np.int64]:
    return np.asarray(values, np.int64)
