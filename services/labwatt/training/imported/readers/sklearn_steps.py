"""Writes the steps with which a scikit-learn pipeline prepares its columns.

The usual steps are written here, because skl2onnx takes no gaps among words and computes in
float32, which moves values across a tree's thresholds. Any other step is left to skl2onnx.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto
from scipy.sparse import issparse
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import check_array

from labwatt.backends.onnx_runtime import Graph
from labwatt.core.errors import InputError
from labwatt.training.export.graph import ML_DOMAIN, FeatureGraph, int64
from labwatt.training.imported.columns import (
    GraphColumn,
    LookupColumn,
    columns_of,
    is_gap,
    is_single,
    objects,
    replaced,
    write_matrix,
)
from labwatt.training.imported.user_model import first_line

AnyColumn = TypeVar("AnyColumn")

ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)
_OPSET_BY_DOMAIN = {"": 21, ML_DOMAIN: 3}
# Each is a series of ONNX operators, with the constant that each takes, if any.
_Arithmetic = list[tuple[str, Any]]
_ARITHMETIC_BY_FUNCTION: dict[Any, _Arithmetic] = {
    np.log: [("Log", None)],
    np.log1p: [("Add", 1), ("Log", None)],
    np.log2: [("Log", None), ("Div", math.log(2))],
    np.log10: [("Log", None), ("Div", math.log(10))],
    np.sqrt: [("Sqrt", None)],
    np.abs: [("Abs", None)],
}


def through(
    step: Any, columns: list[AnyColumn], apply: Callable[[Any, list[AnyColumn]], list[AnyColumn]]
) -> list[AnyColumn]:
    """Passes columns through a fitted step, and calls `apply` for each part that changes values."""
    if step == "drop" or not columns:
        return []
    if step in (None, "passthrough") or _is_identity(step) or _is_sampler(step):
        return columns
    if isinstance(step, Pipeline):
        for _, part in step.steps:
            columns = through(part, columns, apply)
        return columns
    if isinstance(step, SelectorMixin):
        return [columns[position] for position in step.get_support(indices=True)]
    joined = []
    if isinstance(step, FeatureUnion):
        for _, part in step.transformer_list:
            joined += through(part, columns, apply)
    elif isinstance(step, ColumnTransformer):
        for _, part, chosen in step.transformers_:
            joined += through(part, [columns[each] for each in _positions(step, chosen)], apply)
    else:
        return apply(step, columns)
    return joined


def parts_within(holder: Any) -> Iterator[Any]:
    """Yields an estimator, or each of a list, and every estimator within those at any depth.

    Samplers are left out, since nothing of them is served.
    """
    if _is_sampler(holder):
        return
    if isinstance(holder, list | tuple):
        for each in holder:
            yield from parts_within(each)
    elif isinstance(holder, BaseEstimator) or hasattr(holder, "calibrators"):
        yield holder
        yield from parts_within(list(vars(holder).values()))


def write_step(graph: FeatureGraph, step: Any, columns: list[GraphColumn]) -> list[GraphColumn]:
    """Adds the nodes of one step that is made of no others, and returns its columns."""
    if isinstance(step, SimpleImputer):
        return _imputed(graph, step, columns)
    if isinstance(step, ENCODERS) and all(isinstance(each, LookupColumn) for each in columns):
        return _encoded(step, [each for each in columns if isinstance(each, LookupColumn)])
    arithmetic = _arithmetic_of(step)
    if arithmetic is None:
        tensor, width = write_converted(graph, step, columns)
        return columns_of(tensor, width, "double")
    dtype = np.float32 if is_single(columns) else np.float64
    tensor = write_matrix(graph, columns, dtype)
    for operator, constant in arithmetic:
        operands = [] if constant is None else [np.asarray(constant, dtype)]
        if operator == "Log" and dtype is np.float32:
            tensor = graph.log(tensor)
        else:
            tensor = graph.add(operator, tensor, *operands)
    return columns_of(tensor, len(columns), "single" if is_single(columns) else "double")


def write_converted(
    graph: FeatureGraph, step: Any, columns: Sequence[GraphColumn]
) -> tuple[str, int]:
    """Adds skl2onnx's graph of a step, and returns its float64 output and that output's width.

    Raises `InputError` if skl2onnx can convert it neither in float64 nor in float32.
    """
    problem = ""
    # scikit-learn's trees round their inputs to float32, and skl2onnx's float64 trees do not.
    for dtype in (np.float32,) if _trees_within(step) else (np.float64, np.float32):
        try:
            model, width = _converted(step, np.ones((2, len(columns)), dtype))
            matrix = write_matrix(graph, columns, dtype)
        except Exception as error:  # A converter may fail in any way.
            problem = first_line(error)
            continue
        output = graph.include(model, {model.graph.input[0].name: matrix})
        return graph.add("Reshape", graph.to_double(output), int64([-1, width])), width
    raise InputError(
        f"The step {type(step).__name__} cannot be written as an ONNX graph ({problem}): "
        "replace it, or do it before the model and import the rest."
    )


def _trees_within(step: Any) -> list[Any]:
    return [part.tree_ for part in parts_within(step) if hasattr(part, "tree_")]


def _converted(step: Any, rows: NDArray[Any]) -> tuple[ModelProto, int]:
    from skl2onnx import to_onnx

    # A split between gaps and values has an infinite threshold, on which skl2onnx never returns.
    if any(np.isinf(tree.threshold).any() for tree in _trees_within(step)):
        raise ValueError("its trees were trained on gaps")
    options = {id(step): {"zipmap": False}} if hasattr(step, "predict_proba") else None
    with warnings.catch_warnings(action="ignore"):
        model = to_onnx(step, rows, options=options, target_opset=_OPSET_BY_DOMAIN)
    # skl2onnx declares the oldest versions that would do, which may differ from step to step.
    for opset in model.opset_import:
        opset.version = _OPSET_BY_DOMAIN.get(opset.domain, opset.version)
    # A classifier's labels come before its probabilities.
    del model.graph.output[:-1]
    # This also shows whether onnxruntime has each operator in this precision.
    (output,) = Graph(model.SerializeToString())({model.graph.input[0].name: rows}).values()
    return model, output.size // len(rows)


def _is_sampler(step: Any) -> bool:
    """A sampler, as in imbalanced-learn's pipelines, acts only in training."""
    return hasattr(step, "fit_resample") and not hasattr(step, "predict")


def _is_identity(step: Any) -> bool:
    if not isinstance(step, preprocessing.FunctionTransformer):
        return False
    return step.func is None or (isinstance(step.func, partial) and step.func.func is check_array)


def _positions(step: ColumnTransformer, chosen: Any) -> list[int]:
    """Returns the positions of the columns that a name, a position, a mask or a slice chooses."""
    names = list(getattr(step, "feature_names_in_", []))

    def position(column: Any) -> Any:
        return names.index(column) if isinstance(column, str) else column

    if isinstance(chosen, slice):
        # A slice by names includes its last column.
        stop = position(chosen.stop) + 1 if isinstance(chosen.stop, str) else chosen.stop
        return list(range(step.n_features_in_))[position(chosen.start) : stop : chosen.step]
    picked = np.array([position(column) for column in np.atleast_1d(chosen).tolist()])
    return list(np.arange(step.n_features_in_)[picked]) if len(picked) else []


def _arithmetic_of(step: Any) -> _Arithmetic | None:
    """Returns a step's operations in scikit-learn's own order, so that they round alike."""
    if isinstance(step, preprocessing.FunctionTransformer):
        return _ARITHMETIC_BY_FUNCTION.get(step.func)
    if isinstance(step, preprocessing.StandardScaler):
        operations = [("Sub", step.mean_ if step.with_mean else None), ("Div", step.scale_)]
    elif isinstance(step, preprocessing.RobustScaler):
        operations = [("Sub", step.center_), ("Div", step.scale_)]
    elif isinstance(step, preprocessing.MaxAbsScaler) and not getattr(step, "clip", False):
        operations = [("Div", step.scale_)]
    elif isinstance(step, preprocessing.MinMaxScaler):
        low, high = step.feature_range if step.clip else (None, None)
        operations = [("Mul", step.scale_), ("Add", step.min_), ("Max", low), ("Min", high)]
    else:
        return None
    return [(operator, constant) for operator, constant in operations if constant is not None]


def imputer_sources(step: SimpleImputer) -> tuple[list[int], list[int]]:
    """Returns the columns that an imputer fills, and those for which it adds a flag of gaps."""
    # An imputer drops a column that had no values in training.
    filled = [position for position, value in enumerate(step.statistics_) if not is_gap(value)]
    return filled, list(step.indicator_.features_) if step.add_indicator else []


def _imputed(
    graph: FeatureGraph, step: SimpleImputer, columns: list[GraphColumn]
) -> list[GraphColumn]:
    filled, flagged = imputer_sources(step)
    # pandas' own mark for a gap is no number or text.
    gap = step.missing_values if isinstance(step.missing_values, str | int | float) else math.nan
    result = replaced(graph, [columns[each] for each in filled], gap, step.statistics_[filled])
    for position in flagged:
        column = columns[position]
        if isinstance(column, LookupColumn):
            flags = [is_gap(each) if is_gap(gap) else each == gap for each in column.values]
            result.append(LookupColumn(column.positions, objects(flags)))
            continue
        numbers = write_matrix(graph, [column], np.float32)
        if is_gap(gap):
            found = graph.add("IsNaN", numbers)
        else:
            found = graph.add("Equal", numbers, np.array(gap, np.float32))
        result += columns_of(graph.add("Cast", found, to=TensorProto.FLOAT), 1, "single")
    return result


def _encoded(step: Any, columns: list[LookupColumn]) -> list[GraphColumn]:
    """Has the encoder itself code each word, while the other columns are held still."""
    usual = objects([categories[0] for categories in step.categories_])
    constants = _transformed(step, usual[None, :])[0]
    first = columns[0]
    encoded: list[GraphColumn] = [
        LookupColumn(first.positions, np.full(len(first.values), value)) for value in constants
    ]
    for position, column in enumerate(columns):
        rows = np.tile(usual, (len(column.values), 1))
        rows[:, position] = column.values
        for output, values in enumerate(_transformed(step, rows).T):
            if not np.array_equal(values, np.full(len(values), constants[output]), equal_nan=True):
                encoded[output] = LookupColumn(column.positions, values)
    return encoded


def _transformed(step: Any, rows: NDArray[Any]) -> NDArray[np.float64]:
    if all(categories.dtype.kind in "iufb" for categories in step.categories_):
        rows = rows.astype(float)
    # The encoder warns that these rows have no column names, and of words that it does not know.
    with warnings.catch_warnings(action="ignore"):
        if hasattr(step, "feature_names_in_"):
            rows = as_frame(list(rows.T), step.feature_names_in_)
        coded = step.transform(rows)
    return np.asarray(coded.toarray() if issparse(coded) else coded, float)


def as_frame(arrays: Sequence[NDArray[Any]], names: Sequence[str]) -> Any:
    """Returns a pandas frame, which is what an estimator that was fitted on named columns takes."""
    import pandas as pd

    columns = {}
    for name, array in zip(names, arrays, strict=True):
        # Categories that are numbers need a numeric type, but gaps alone must not get one.
        may_be_text = array.dtype.kind == "O" and (
            all(map(is_gap, array)) or any(isinstance(each, str) for each in array)
        )
        column = pd.Series(array, dtype=array.dtype)
        columns[name] = column if may_be_text else column.infer_objects()
    return pd.DataFrame(columns)
