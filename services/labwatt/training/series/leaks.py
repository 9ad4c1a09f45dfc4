"""Finds fields of a history that give the outcome away."""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.lab.schema import Schema
from labwatt.series.history import History
from labwatt.training.leaks import column_strengths

_MOST_VALUES_OF_A_FLAG = 6


def field_strengths(
    histories: Sequence[History], outcomes: Integers, schema: Schema
) -> dict[str, float]:
    """Returns the AUROC that each field reaches on its own, with the strongest field first.

    A field is judged by its last value or its absence. A flag may be raised and lowered again, so
    its lowest and highest values are judged too.
    """
    shape = len(histories), len(schema.fields)
    last, lowest, highest = (np.full(shape, np.nan, np.float32) for _ in range(3))
    for stay, history in enumerate(histories):
        columns, newest = np.unique(history.columns[::-1], return_index=True)
        last[stay, columns] = history.values[::-1][newest]
        np.fmin.at(lowest[stay], history.columns, history.values)
        np.fmax.at(highest[stay], history.columns, history.values)
    is_flag = [len(np.unique(column)) <= _MOST_VALUES_OF_A_FLAG for column in highest.T]

    strengths: dict[str, float] = {}
    for summary in (last, np.where(is_flag, lowest, last), np.where(is_flag, highest, last)):
        for name, area in column_strengths(summary, outcomes, schema).items():
            strengths[name] = max(area, strengths.get(name, 0))
    return dict(sorted(strengths.items(), key=lambda item: -item[1]))
