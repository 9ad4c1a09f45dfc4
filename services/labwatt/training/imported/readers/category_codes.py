"""Numbers a model's categories as XGBoost and LightGBM do: by their place in the model's list."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.training.imported.columns import GraphColumn, LookupColumn
from labwatt.training.imported.user_model import InputArrays, ModelInput


def coded_matrix(inputs: Sequence[ModelInput], arrays: InputArrays) -> Floats:
    """Returns the arrays side by side, with each word's code, or NaN if the model lacks it."""
    columns = []
    for given, array in zip(inputs, arrays, strict=True):
        columns.append(_codes(given, array) if given.takes_words else array.astype(float))
    return np.column_stack(columns)


def coded_columns(
    inputs: Sequence[ModelInput], columns: Sequence[GraphColumn]
) -> list[GraphColumn]:
    """Returns a graph's columns with their words coded as in `coded_matrix`."""
    coded = []
    for given, column in zip(inputs, columns, strict=True):
        if given.takes_words and isinstance(column, LookupColumn):
            column = LookupColumn(column.positions, _codes(given, column.values))
        coded.append(column)
    return coded


def _codes(given: ModelInput, words: Iterable[Any]) -> Floats:
    code_by_word = {word: code for code, word in enumerate(given.categories)}
    return np.array([code_by_word.get(word, math.nan) for word in words], float)
