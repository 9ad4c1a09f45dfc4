"""Opens an ONNX file, and refuses one that a bundle could not hold whole or a server run safely."""

from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto
from onnx.inliner import inline_local_functions

from labwatt.core.errors import InputError
from labwatt.lab.names import quoted
from labwatt.training.export.graph import ML_DOMAIN, RUNTIME_DOMAIN

_KNOWN_DOMAINS = ("", "ai.onnx", ML_DOMAIN, RUNTIME_DOMAIN)
# Converters use these to compare a specimen with each stored one, as nearest neighbours do.
_SEARCHES_ROWS = ("Scan", "CDist", "TopK")


def parse_graph(content: bytes, name: str) -> ModelProto:
    """Returns the graph with its own functions written out. Raises `InputError` if it is unfit."""
    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        raise damaged_error(name) from None
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise damaged_error(name)
    for node in [*every_node(model.graph), *(n for each in model.functions for n in each.node)]:
        is_own_function = any(each.name == node.op_type for each in model.functions)
        if node.domain not in _KNOWN_DOMAINS and not is_own_function:
            raise InputError(
                f"{name} uses the custom operator {quoted(f'{node.domain}.{node.op_type}')}, "
                "which needs code that a server will not load: export it with standard operators."
            )
    if model.functions:
        try:
            model = inline_local_functions(model)
        except (onnx.checker.ValidationError, RuntimeError):
            raise damaged_error(name) from None
    if any(node.op_type == "Loop" for node in every_node(model.graph)):
        raise InputError(
            f"{name} has a Loop, which some specimen might keep running for ever: export it "
            "without one."
        )
    if any(each.data_location == TensorProto.EXTERNAL for each in every_tensor(model.graph)):
        raise InputError(
            f"{name} keeps its weights in another file: save it as one file, as "
            "torch.onnx.export(..., external_data=False) and onnx.save(onnx.load(OLD), NEW) do."
        )
    return model


def damaged_error(name: str) -> InputError:
    """Returns the error for a file that is no model of any kind that can be imported."""
    return InputError(
        f"{name} is damaged, or is not an ONNX, XGBoost (JSON or UBJ) or LightGBM model: "
        "save it again in one of those forms."
    )


def holds_training_rows(graph: GraphProto) -> bool:
    """Says whether a graph stores support vectors, or searches a table of stored specimens."""
    for node in every_node(graph):
        has_vectors = any(each.name == "support_vectors" and each.floats for each in node.attribute)
        if has_vectors or node.op_type in _SEARCHES_ROWS:
            return True
    return False


def every_node(graph: GraphProto) -> Iterator[NodeProto]:
    """Yields a graph's nodes, with those inside its loops and branches."""
    for part in _every_graph(graph):
        yield from part.node


def every_tensor(graph: GraphProto) -> Iterator[TensorProto]:
    """Yields every constant of a graph, wherever it is stored."""
    for part in _every_graph(graph):
        yield from part.initializer
        sparse = list(part.sparse_initializer)
        for node in part.node:
            for attribute in node.attribute:
                yield from (attribute.t, *attribute.tensors)
                sparse += attribute.sparse_tensor, *attribute.sparse_tensors
        for tensor in sparse:
            yield from (tensor.values, tensor.indices)


def _every_graph(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _every_graph(attribute.g)
