"""Reads an ONNX graph, and sets it unchanged within the graph that a server runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, version_converter
from scipy.special import softmax

from labwatt.backends.onnx_runtime import BATCH_TOLERANCE, Graph
from labwatt.bundle.model import Tensors
from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.training.export.graph import FeatureGraph, int64
from labwatt.training.imported.columns import (
    GraphColumn,
    LookupColumn,
    write_both_classes,
    write_matrix,
    write_softmax,
)
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.readers.onnx_checks import holds_training_rows, parse_graph
from labwatt.training.imported.readers.onnx_inputs import GraphInput, input_tensors, model_inputs
from labwatt.training.imported.readers.onnx_outputs import score_output, unknown_scores_error
from labwatt.training.imported.user_model import (
    InputArrays,
    UserModel,
    first_line,
)

# The nodes around the user's graph need this version of the standard operators, or a later one.
_LEAST_OPSET = 13
_ROWS_PER_RUN = 1024


class OnnxModel(UserModel):
    """A graph as skl2onnx, onnxmltools, PyTorch or Keras write it."""

    origin = "ONNX graph"

    def __init__(self, content: bytes, name: str, options: OwnModelOptions) -> None:
        """Raises `InputError` for a graph that is damaged, unsafe, or no classifier."""
        self._model = parse_graph(content, name)
        try:
            self._session = Graph(self._model.SerializeToString())
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            raise InputError(
                f"{name} cannot be loaded ({first_line(error)}): export it again."
            ) from None
        graph = self._model.graph
        self._output = score_output(graph, options, name)
        self._tensors = input_tensors(graph, len(options.fields))
        self._batch = next((each.batch for each in self._tensors if each.batch), None)
        self.inputs = model_inputs(graph, self._tensors)
        self.holds_training_rows = holds_training_rows(graph)
        self._width = self._count_scores(name)
        if self._width == 1 and not self._output.is_certain:
            raise unknown_scores_error(name)
        self.classes = self._output.labels or list(range(max(2, self._width)))

    def predict(self, arrays: InputArrays) -> Floats:
        scores = self._scores(arrays)
        if self._width == 1:
            scores = np.hstack([0 * scores if self._output.are_logits else 1 - scores, scores])
        return np.asarray(softmax(scores, axis=1)) if self._output.are_logits else scores

    def write(
        self, graph: FeatureGraph, columns: Sequence[GraphColumn], sample: InputArrays
    ) -> str:
        tensors = {}
        for tensor, own_columns in zip(self._tensors, self._by_tensor(columns), strict=True):
            matrix = _write_input(graph, own_columns, tensor)
            tensors[tensor.name] = graph.add("Reshape", matrix, int64([-1, *tensor.row_shape]))
        if self._batch is None or self._takes_any_batch(sample):
            scores = graph.include(self._trimmed(any_batch=True), tensors)
        else:
            scores = self._write_row_by_row(graph, tensors, self._batch)
        scores = graph.to_double(graph.add("Reshape", scores, int64([-1, self._width])))
        if self._output.are_logits:
            return write_softmax(graph, scores, self._width)
        return write_both_classes(graph, scores) if self._width == 1 else scores

    def _count_scores(self, name: str) -> int:
        """Runs one made-up row if need be, since a graph need not declare its output's shape."""
        if self._output.labels:
            return len(self._output.labels)
        arrays = [
            np.array(given.categories[:1] or [""], object) if given.takes_words else np.ones(1)
            for given in self.inputs
        ]
        try:
            return int(self._scores(arrays).shape[1])
        except Exception as error:
            raise InputError(
                f"{name} cannot score a row ({first_line(error)}): export it again, with a row "
                "for each specimen."
            ) from None

    def _scores(self, arrays: InputArrays) -> Floats:
        """Runs the user's graph as it is. A batch of fixed size is filled up with copies."""
        size, count, parts = self._batch or _ROWS_PER_RUN, len(arrays[0]), []
        for start in range(0, count, size):
            rows = np.arange(start, min(start + size, count))
            fed = np.resize(rows, size) if self._batch else rows
            scores: Any = self._session(self._feeds([each[fed] for each in arrays]))
            scores = scores[self._output.name]
            if isinstance(scores, list):
                scores = [[row[label] for label in self._output.labels] for row in scores]
            parts.append(np.array(scores, float).reshape(len(fed), -1)[: len(rows)])
        return np.vstack(parts)

    def _feeds(self, arrays: InputArrays) -> Tensors:
        feeds = {}
        for tensor, own_arrays in zip(self._tensors, self._by_tensor(arrays), strict=True):
            matrix: NDArray[Any] = np.column_stack(own_arrays)
            if tensor.dtype.kind in "iub" and np.isnan(matrix.astype(float)).any():
                raise ValueError(f"{tensor.name} takes whole numbers, and so no gaps")
            feeds[tensor.name] = matrix.astype(tensor.dtype).reshape(-1, *tensor.row_shape)
        return feeds

    def _by_tensor(self, columns: Sequence[Any]) -> list[Sequence[Any]]:
        ends = np.cumsum([tensor.width for tensor in self._tensors]).tolist()
        return [columns[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def _trimmed(self, *, any_batch: bool) -> ModelProto:
        """Returns a copy whose one output is the tensor of scores, in operators new enough."""
        model = onnx.load_from_string(self._model.SerializeToString())
        for opset in model.opset_import:
            opset.domain = "" if opset.domain == "ai.onnx" else opset.domain
        versions = [opset.version for opset in model.opset_import if not opset.domain]
        if versions and max(versions) < _LEAST_OPSET:
            model = version_converter.convert_version(model, _LEAST_OPSET)
        if not versions:
            model.opset_import.append(helper.make_opsetid("", _LEAST_OPSET))
        graph, needed, nodes = model.graph, {self._output.tensor}, []
        has_branches = any(each.HasField("g") for node in graph.node for each in node.attribute)
        for node in reversed(graph.node):
            # A branch may read any tensor, without listing it as an input.
            if needed.intersection(node.output) or (has_branches and node.op_type != "ZipMap"):
                nodes.append(node)
                needed.update(node.input)
        inputs = []
        for tensor in self._tensors:
            kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
            shape = [None if any_batch else self._batch, *tensor.row_shape]
            inputs.append(helper.make_tensor_value_info(tensor.name, kind, shape))
        output = onnx.ValueInfoProto(name=self._output.tensor)
        trimmed = helper.make_graph(nodes[::-1], "imported", inputs, [output], graph.initializer)
        return helper.make_model(
            trimmed, opset_imports=model.opset_import, ir_version=max(model.ir_version, 7)
        )

    def _takes_any_batch(self, sample: InputArrays) -> bool:
        """Says whether the graph only declares a fixed batch, and does not depend on it."""
        expected = self._scores(sample)
        try:
            freed = Graph(self._trimmed(any_batch=True).SerializeToString())
            for count in (1, len(expected)):
                found = freed(self._feeds([each[:count] for each in sample]))[self._output.tensor]
                if not np.allclose(
                    found.reshape(count, -1), expected[:count], atol=BATCH_TOLERANCE
                ):
                    return False
        except Exception:
            return False
        return True

    def _write_row_by_row(self, graph: FeatureGraph, tensors: dict[str, str], batch: int) -> str:
        """Adds a loop that gives the graph a whole batch of copies of each row."""
        batches = []
        for tensor in self._tensors:
            rows = graph.add("Unsqueeze", tensors[tensor.name], int64([1]))
            batches.append(graph.add("Expand", rows, int64([1, batch, *tensor.row_shape])))
        body = graph.adopt(self._trimmed(any_batch=False))
        scores = graph.add("Scan", *batches, body=body, num_scan_inputs=len(batches))
        scores = graph.add("Reshape", scores, int64([-1, batch, self._width]))
        return graph.add("Gather", scores, int64(0), axis=1)


def _write_input(graph: FeatureGraph, columns: Sequence[GraphColumn], tensor: GraphInput) -> str:
    if tensor.dtype.kind == "O":
        words = [
            graph.add("Gather", column.values[:, None], column.positions, axis=0)
            for column in columns
            if isinstance(column, LookupColumn)
        ]
        return graph.add("Concat", *words, axis=1)
    matrix = write_matrix(graph, columns, np.float64 if tensor.dtype == np.float64 else np.float32)
    kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    is_ready = kind in (TensorProto.FLOAT, TensorProto.DOUBLE)
    return matrix if is_ready else graph.add("Cast", matrix, to=kind)
