"""Finds what an ONNX graph does with each column that it takes: its words, and its gaps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from labwatt.core.errors import InputError
from labwatt.lab.names import quoted
from labwatt.training.imported.user_model import GAP_WORDS, ModelInput

# After these, each column is still in its place, and a gap is still NaN.
_KEEP_COLUMNS = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Scaler"}
_KEEP_COLUMNS |= {"Add", "Sub", "Mul", "Div", "Log", "Sqrt", "Imputer", "Where"}
_SELECT_COLUMNS = ("Gather", "ArrayFeatureExtractor")


@dataclass(frozen=True)
class GraphInput:
    """One of a graph's inputs, which holds one or more of the model's columns."""

    name: str
    dtype: np.dtype[Any]
    # The number of rows, if the graph takes no other number.
    batch: int | None
    row_shape: tuple[int, ...]

    @property
    def width(self) -> int:
        """How many columns it holds."""
        return math.prod(self.row_shape)


def input_tensors(graph: GraphProto, stated_fields: int) -> list[GraphInput]:
    """Returns the inputs that a caller must feed. A lone one of any width has the stated fields."""
    constants = {tensor.name for tensor in graph.initializer}
    values = [value for value in graph.input if value.name not in constants]
    return [_input_tensor(value, stated_fields if len(values) == 1 else 0) for value in values]


def model_inputs(graph: GraphProto, tensors: Sequence[GraphInput]) -> list[ModelInput]:
    """Returns each column of the tensors. Only a tensor of one column gives that column a name."""
    readers = _readers_by_column(graph, tensors)
    has_names = all(tensor.width == 1 for tensor in tensors)
    used = {name for node in graph.node for name in node.input}
    inputs: list[ModelInput] = []
    for tensor in tensors:
        name, is_used = tensor.name if has_names else None, tensor.name in used
        for nodes in readers[len(inputs) : len(inputs) + tensor.width]:
            if tensor.dtype.kind == "O":
                inputs.append(_input_of_words(name, nodes, is_used))
            elif tensor.dtype.kind == "i" and (codes := _stored(nodes, "cats_int64s")):
                inputs.append(
                    ModelInput(name, takes_words=True, categories=codes, provides_for_gaps=False)
                )
            else:
                provides = any(map(_provides_for_gaps, nodes))
                inputs.append(ModelInput(name, provides_for_gaps=provides, is_used=is_used))
    return inputs


def attribute_of(node: NodeProto, *names: str) -> list[Any]:
    """Returns the values of the first of these attributes that the node has, with text decoded."""
    for attribute in node.attribute:
        if attribute.name in names:
            return plain_values(helper.get_attribute_value(attribute))
    return []


def plain_values(stored: Any) -> list[Any]:
    """Returns a stored tensor, list or single value as a list of Python's own values."""
    array = numpy_helper.to_array(stored) if isinstance(stored, TensorProto) else stored
    values = np.array(array, object).ravel().tolist()
    return [value.decode() if isinstance(value, bytes) else value for value in values]


def constants_of(graph: GraphProto) -> dict[str, TensorProto]:
    """Returns the graph's constants by name."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            constants[node.output[0]] = node.attribute[0].t
    return constants


def _input_tensor(value: ValueInfoProto, stated_fields: int) -> GraphInput:
    kind = value.type.tensor_type
    sizes = [max(axis.dim_value, 0) for axis in kind.shape.dim] or [0, 0]
    if sizes[1:] == [0]:
        sizes[1] = stated_fields
    if not (kind.elem_type and all(sizes[1:])):
        raise InputError(
            f"The graph does not say how many columns its input {quoted(value.name)} has: "
            "name them with --fields, or export it with a row of fixed size for each specimen."
        )
    dtype = helper.tensor_dtype_to_np_dtype(kind.elem_type)
    return GraphInput(value.name, dtype, sizes[0] or None, tuple(sizes[1:]))


def _stored(readers: Sequence[NodeProto], *names: str) -> tuple[Any, ...]:
    """Returns the different values that the nodes have under any of these attributes."""
    values: dict[Any, None] = {}
    for node in readers:
        values |= dict.fromkeys(attribute_of(node, *names))
    return tuple(values)


def _input_of_words(name: str | None, readers: Sequence[NodeProto], is_used: bool) -> ModelInput:
    words = _stored(readers, "cats_strings", "keys_strings")
    gap = next((word for word in GAP_WORDS if word in words), None)
    categories = tuple(word for word in words if word not in GAP_WORDS)
    return ModelInput(
        name,
        takes_words=True,
        categories=categories,
        gap=gap or "",
        provides_for_gaps=gap is not None,
        is_used=is_used,
    )


def _provides_for_gaps(node: NodeProto) -> bool:
    """A converter that loses the side to which each split sends gaps sends them all one way."""
    if node.op_type == "Imputer":
        return any(map(math.isnan, attribute_of(node, "replaced_value_float")))
    return node.op_type == "IsNaN" or any(attribute_of(node, "nodes_missing_value_tracks_true"))


def _readers_by_column(graph: GraphProto, tensors: Sequence[GraphInput]) -> list[list[NodeProto]]:
    """Follows each column for as long as it can be told apart, and lists the nodes that read it."""
    readers: list[list[NodeProto]] = []
    # For a tensor, this has the model's input that is in each of its columns.
    held: dict[str, NDArray[np.int64]] = {}
    for tensor in tensors:
        held[tensor.name] = np.arange(len(readers), len(readers) + tensor.width)
        readers += [[] for _ in range(tensor.width)]
    # The width of what cannot be followed is not known, so columns beside it have no known place.
    unplaced: set[str] = set()
    constants = constants_of(graph)
    for node in graph.node:
        sources = [name for name in node.input if name in held]
        if not sources:
            continue
        for column in set(np.concatenate([held[name] for name in sources]).tolist()):
            readers[column].append(node)
        is_placed = unplaced.isdisjoint(sources)
        if node.op_type == "Concat":
            held[node.output[0]] = np.concatenate([held[name] for name in sources])
            is_placed &= len(sources) == len(node.input)
        elif node.op_type in _KEEP_COLUMNS and len(sources) == 1:
            held[node.output[0]] = held[sources[0]]
        elif is_placed and (chosen := _selection(node, constants, len(held[sources[0]]))):
            held[node.output[0]] = held[sources[0]][chosen]
        if not is_placed:
            unplaced.add(node.output[0])
    return readers


def _selection(node: NodeProto, constants: Mapping[str, TensorProto], width: int) -> list[int]:
    """Returns the columns that a node picks from its input, or none if it does something else."""
    if node.op_type not in _SELECT_COLUMNS or node.input[1] not in constants:
        return []
    if node.op_type == "Gather" and attribute_of(node, "axis") not in ([1], [-1]):
        return []
    chosen = plain_values(constants[node.input[1]])
    return chosen if all(-width <= column < width for column in chosen) else []
