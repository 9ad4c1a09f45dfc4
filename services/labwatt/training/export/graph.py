"""Builds ONNX graphs node by node. A tensor is referred to by its name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, compose, helper, numpy_helper

from labwatt.core.arrays import Floats32

ML_DOMAIN = "ai.onnx.ml"
RUNTIME_DOMAIN = "com.microsoft"
# Opset 21 and IR version 10 are the first that have four-bit tensors.
_OPSET_BY_DOMAIN = {"": 21, ML_DOMAIN: 3, RUNTIME_DOMAIN: 1}
_IR_VERSION = 10

# Each axis has a fixed size, or a name or None where its size varies.
Shape = Sequence[int | str | None]
# A node's input is another tensor's name, or a constant.
Operand = str | NDArray[Any] | TensorProto


class GraphBuilder:
    """Collects the nodes and constants of a graph that has one float32 input.

    Tensors get short, numbered names, since longer ones would be a tenth of the smallest detector.
    """

    def __init__(self, input_name: str, input_shape: Shape) -> None:
        self._input = helper.make_tensor_value_info(input_name, TensorProto.FLOAT, input_shape)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        # A graph from elsewhere brings the versions that it was written for.
        self._adopted_opsets: dict[str, int] = {}
        self._ir_version = _IR_VERSION

    def add(self, op: str, *inputs: Operand, domain: str = "", **attributes: Any) -> str:
        """Adds a node and returns its output's name. A constant keeps the type that it has."""
        return self.add_with_outputs(1, op, *inputs, domain=domain, **attributes)[0]

    def add_with_outputs(
        self, count: int, op: str, *inputs: Operand, domain: str = "", **attributes: Any
    ) -> list[str]:
        """Adds a node that has `count` outputs, and returns their names."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"v{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(op, names, outputs, domain=domain, **attributes))
        return outputs

    def constant(self, values: NDArray[Any] | TensorProto) -> str:
        """Stores a constant, and returns a name by which several nodes can share it."""
        tensor = values if isinstance(values, TensorProto) else numpy_helper.from_array(values)
        tensor.name = f"c{len(self._constants)}"
        self._constants.append(tensor)
        return tensor.name

    def include(self, model: ModelProto, inputs: Mapping[str, str]) -> str:
        """Adds another graph, fed with these tensors by its inputs' names. Returns its output."""
        graph = self.adopt(model)
        for value, renamed in zip(model.graph.input, graph.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [inputs[value.name]], [renamed.name]))
        self._nodes += graph.node
        self._constants += graph.initializer
        return str(graph.output[0].name)

    def adopt(self, model: ModelProto) -> GraphProto:
        """Returns a copy of another graph that can become part of this one, with new names."""
        self._adopted_opsets |= {opset.domain: opset.version for opset in model.opset_import}
        self._ir_version = max(self._ir_version, model.ir_version)
        graph = compose.add_prefix_graph(model.graph, f"g{len(self._nodes)}/")
        # Exporters note here the paths and source lines of the machine that they ran on.
        for node in graph.node:
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
        return graph

    def affine(self, tensor: str, weights: ArrayLike, bias: ArrayLike) -> str:
        """Adds `tensor @ weights + bias`, in float32."""
        return self.add("Gemm", tensor, float32(weights), float32(bias))

    def log(self, tensor: str) -> str:
        """Adds the natural logarithm of a float32 tensor.

        It is taken in float64, since in float32 onnxruntime's last digit depends on the batch.
        """
        return self.to_float(self.add("Log", self.to_double(tensor)))

    def to_float(self, tensor: str) -> str:
        """Adds a cast to float32."""
        return self.add("Cast", tensor, to=TensorProto.FLOAT)

    def to_double(self, tensor: str) -> str:
        """Adds a cast to float64."""
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def has(self, op: str) -> bool:
        """Says whether any node so far is of this operator."""
        return any(node.op_type == op for node in self._nodes)

    def finish(self, **outputs: tuple[str, Shape]) -> bytes:
        """Returns the ONNX file. Each keyword names a float32 output, with its tensor and shape."""
        described = []
        for name, (tensor, shape) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [tensor], [name]))
            described.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        graph = helper.make_graph(self._nodes, "labwatt", [self._input], described, self._constants)
        domains = sorted({node.domain for node in self._nodes} | self._adopted_opsets.keys())
        versions = _OPSET_BY_DOMAIN | self._adopted_opsets
        if self.has("TreeEnsemble"):
            versions[ML_DOMAIN] = 5
        opsets = [helper.make_opsetid(domain, versions[domain]) for domain in domains]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self._ir_version)
        return bytes(model.SerializeToString())


class FeatureGraph(GraphBuilder):
    """A graph whose input is a matrix of features, with a row for each specimen or hour."""

    features = "features"

    def __init__(self, fields: int) -> None:
        super().__init__(self.features, ["rows", fields])
        self.fields = fields

    def columns(self, columns: ArrayLike) -> str:
        """Returns the name of a tensor that holds these columns of the features."""
        if np.array_equal(columns, np.arange(self.fields)):
            return self.features
        return self.add("Gather", self.features, int64(columns), axis=1)


def float32(values: ArrayLike) -> Floats32:
    """Returns the values in the type that a graph's arithmetic uses."""
    return np.asarray(values, np.float32)


def int64(values: ArrayLike) -> NDArray[np.int64]:
    """Returns the values in the type that a graph's indexes and shapes use."""
    return np.asarray(values, np.int64)
