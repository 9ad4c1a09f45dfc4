"""Finds patients' ids by their values alone, whatever their heading.

Rows that share a patient's id share that patient's age or height too, but not all their results.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.files.identifiers import id_key

_FEWEST_PAIRS = 15
_MOST_PAIRS = 200
_NEARLY_ALWAYS = 0.9
# A column says nothing of whose a row is if strangers agree in it more often than this.
_MOST_CHANCE_AGREEMENT = 0.25
# A column that rises or falls with another was calculated from it, as INR is from PT.
_MOST_CORRELATION = 0.7


def column_of_patients(texts: Mapping[int, Sequence[str]], results: Floats) -> int | None:
    """Returns the column in `texts` whose repeats hold most other columns constant, if any.

    `results` has the numbers in every column of the same rows, and NaN for any other cell.
    """
    ranks = {}
    for column, ids in texts.items():
        first, last = _rows_that_share_a_value(ids)
        if len(first) < _FEWEST_PAIRS:
            continue
        ones, others = results[first], results[last]
        agreement = _agreement(ones, others)
        is_varied = _agreement(ones, np.roll(others, 1, axis=0)) < _MOST_CHANCE_AGREEMENT
        constant = [
            other
            for other in np.flatnonzero(is_varied & (agreement >= _NEARLY_ALWAYS))
            if other != column and not _move_together(ones[:, column], ones[:, other])
        ]
        # Rows that agree in every result are copies, which any of their columns would show.
        if constant and (agreement < _NEARLY_ALWAYS / 2).any():
            ranks[column] = len(constant), len(set(ids))
    return max(ranks, key=ranks.__getitem__, default=None)


def _rows_that_share_a_value(ids: Sequence[str]) -> tuple[list[int], list[int]]:
    """Returns the first and the last row of each value that repeats."""
    last_rows = {text: row for row, text in enumerate(ids)}
    first, last = [], []
    for row, text in enumerate(ids):
        last_row = last_rows.pop(text, row)
        if last_row > row and id_key(text):
            first.append(row)
            last.append(last_row)
            if len(first) == _MOST_PAIRS:
                break
    return first, last


def _agreement(ones: Floats, others: Floats) -> Floats:
    """Returns each column's share of pairs of rows that are equal, or NaN if too few have both."""
    pairs = (~np.isnan(ones + others)).sum(axis=0)
    return np.asarray((ones == others).sum(axis=0) / np.where(pairs < _FEWEST_PAIRS, np.nan, pairs))


def _move_together(one: Floats, other: Floats) -> bool:
    """Says whether two columns rise or fall together, by Spearman's correlation."""
    both = ~np.isnan(one + other)
    if both.sum() < _FEWEST_PAIRS:
        return False
    ranks = [np.searchsorted(np.sort(each[both]), each[both]) for each in (one, other)]
    return bool(np.abs(np.corrcoef(ranks)).min() > _MOST_CORRELATION)
