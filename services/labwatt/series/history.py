"""One patient's readings, and the hourly grid that every feature is computed on."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labwatt.core.arrays import Floats, Indices

MAX_HOURS = 90 * 24
# This is enough for two days of one sign at 1 Hz, and the rest of the chart.
MAX_OBSERVATIONS = 200_000
# This limits all the histories of one call together, since each hour is a row of features.
MAX_HOURS_PER_CALL = 5_000


@dataclass(frozen=True, slots=True)
class History:
    """A patient's readings in time order. `columns` says which field or sign each belongs to."""

    hours: Floats
    columns: Indices
    values: Floats
    # The history is scored at hours 1, 2, ... up to this one.
    last_hour: int

    @classmethod
    def of(cls, hours: Floats, columns: Indices, values: Floats) -> "History":
        """Sorts the readings and removes exact repeats, so that neither changes an answer.

        A NaN is no reading, but still shows that its time has come. A reading from before
        admission counts as made at hour 0, and keeps its place in the order.
        """
        last_hour = max(1, math.ceil(hours.max(initial=0)))
        order = np.lexsort((values, columns, hours))
        hours, columns, values = hours[order], columns[order], values[order]
        kept = ~np.isnan(values)
        kept[1:] &= (np.diff(hours) != 0) | (np.diff(columns) != 0) | (np.diff(values) != 0)
        return cls(np.where(hours < 0, 0, hours)[kept], columns[kept], values[kept], last_hour)

    def to_bytes(self) -> bytes:
        """Returns bytes that are equal for equal histories, from which the audit log hashes."""
        parts = self.hours, self.columns, self.values, [self.last_hour]
        return np.concatenate(parts).astype("<f8").tobytes()


class HourlyGrid:
    """A history summarised by the hour, in arrays of shape [hours, columns].

    `count`, `low` and `high` describe the readings within each hour. `first`, `last` and
    `last_read_hours` describe all those up to its end. Row h - 1 is for hour h.
    """

    def __init__(self, history: History, width: int) -> None:
        self._shape = history.last_hour, width
        rows = np.maximum(np.ceil(history.hours).astype(np.intp), 1) - 1
        self._cells = rows * width + history.columns
        self.history = history
        self.count = self.total(np.ones(len(rows)))
        self.low = self._reduce(np.fmin, history.values)
        self.high = self._reduce(np.fmax, history.values)

        positions = np.arange(len(rows), dtype=np.float64)
        newest = np.fmax.accumulate(self._reduce(np.fmax, positions))
        oldest = np.fmin.accumulate(self._reduce(np.fmin, positions))
        self.first = _at(history.values, oldest)
        self.last = _at(history.values, newest)
        self.last_read_hours = _at(history.hours, newest)

    def total(self, amounts: Floats) -> Floats:
        """Given an amount for each reading, returns the sums within each hour."""
        sums = np.bincount(self._cells, amounts, math.prod(self._shape))
        return sums.astype(np.float64).reshape(self._shape)

    def _reduce(self, pick: np.ufunc, amounts: Floats) -> Floats:
        cells = np.full(math.prod(self._shape), np.nan)
        pick.at(cells, self._cells, amounts)
        return cells.reshape(self._shape)


def _at(values: Floats, positions: Floats) -> Floats:
    """Returns the values at these positions, and NaN where a position is NaN."""
    return np.append(values, np.nan)[np.nan_to_num(positions, nan=-1).astype(np.intp)]


def trailing(hourly: Floats, hours: int, before_admission: float = np.nan) -> Floats:
    """Returns for each row the last `hours` rows up to it, oldest first, on a new last axis."""
    padding = np.full((hours - 1, *hourly.shape[1:]), before_admission)
    return sliding_window_view(np.concatenate([padding, hourly]), hours, axis=0)


def ratio(numerator: Floats, denominator: Floats, least: float = 0.0) -> Floats:
    """Divides, and gives NaN wherever the denominator is not above `least`."""
    return numerator / np.where(denominator > least, denominator, np.nan)
