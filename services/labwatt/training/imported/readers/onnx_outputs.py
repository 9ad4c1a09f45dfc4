"""Finds which output of an ONNX graph holds its classes' scores, and what kind they are."""

from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto

from labwatt.core.errors import InputError
from labwatt.lab.names import listed, quoted
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.readers.onnx_inputs import attribute_of, constants_of, plain_values
from labwatt.training.imported.user_model import regressor_error

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_KEEP_VALUES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_LAST_LAYERS = ("Gemm", "MatMul", "Add", "Relu")
_LABELS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")


@dataclass(frozen=True)
class ScoreOutput:
    """The output that an import uses."""

    name: str
    # The tensor behind it. It differs where the output is a list of dictionaries.
    tensor: str
    are_logits: bool
    # The classes that the graph names, if it does.
    labels: list[Any]
    # Whether it would be a probability even as a single column, which a regressor's is not.
    is_certain: bool


def score_output(graph: GraphProto, options: OwnModelOptions, name: str) -> ScoreOutput:
    """Returns the output to use. Raises `InputError` if neither graph nor options say enough."""
    makers = {tensor: node for node in graph.node for tensor in node.output}
    output = tensor = _chosen_output(graph, options.output, name)
    if output in makers and makers[output].op_type == "ZipMap":
        tensor = makers[output].input[0]
    last = makers.get(tensor, NodeProto())
    while last.op_type in _KEEP_VALUES:
        last = makers.get(last.input[0], NodeProto())

    is_regressor = last.op_type.endswith("Regressor") or last.op_type == "TreeEnsemble"
    ends_in_sigmoid = last.op_type == "Sigmoid" or _transform_of(last) in ("LOGISTIC", 2)
    scores = options.scores
    if scores is None and (last.op_type == "LogSoftmax" or "logit" in output.lower()):
        scores = "probabilities" if ends_in_sigmoid or last.op_type == "Softmax" else "logits"
    if scores is None and is_regressor and _transform_of(last) in ("NONE", 0):
        raise regressor_error(name)
    if scores is None and last.op_type in _LAST_LAYERS:
        if not options.expect:
            raise unknown_scores_error(name)
        # The user's own probabilities will show whether this is right.
        scores = "logits"
    is_certain = scores is not None or ends_in_sigmoid
    return ScoreOutput(output, tensor, scores == "logits", _labels_of(graph), is_certain)


def unknown_scores_error(name: str) -> InputError:
    """Returns the error for a graph that does not show what its output is."""
    return InputError(
        f"{name} ends in no sigmoid or softmax, so it may be a regressor: if it is a classifier, "
        "add --scores logits or --scores probabilities to say which it gives."
    )


def _transform_of(node: NodeProto) -> Any:
    return next(iter(attribute_of(node, "post_transform")), "NONE")


def _chosen_output(graph: GraphProto, asked: str | None, name: str) -> str:
    scores = [
        value.name
        for value in graph.output
        if value.type.tensor_type.elem_type in _FLOATS or value.type.HasField("sequence_type")
    ]
    if not scores:
        raise InputError(f"{name} gives only labels: export it with its probabilities.")
    if asked is not None and asked not in scores:
        raise InputError(f"{name} has no scores in {quoted(asked)}: choose from {listed(scores)}.")
    if asked is None and len(scores) > 1:
        raise InputError(
            f"{name} has the outputs {listed(scores)}: say with --output which gives the answer."
        )
    return asked or scores[0]


def _labels_of(graph: GraphProto) -> list[Any]:
    """Returns the labels that the graph's last step with labels has, as skl2onnx writes them."""
    constants = constants_of(graph)
    for node in reversed(graph.node):
        if node.op_type == "ZipMap":
            return attribute_of(node, *_LABELS)
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
            stored = constants[node.input[0]]
            if "classes" in stored.name or stored.data_type == TensorProto.STRING:
                return plain_values(stored)
        if labels := attribute_of(node, *_LABELS):
            return labels
    return []
