"""One patient's readings, and the hourly grid that every feature is computed on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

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
        is_new = (hours[1:] != hours[:-1]) | (columns[1:] != columns[:-1])
        kept[1:] &= is_new | (values[1:] - values[:-1] != 0)
        return cls(np.where(hours < 0, 0, hours)[kept], columns[kept], values[kept], last_hour)

    def to_bytes(self) -> bytes:
        """Returns bytes that are equal for equal histories, from which the audit log hashes."""
        parts = self.hours, self.columns, self.values, [self.last_hour]
        return np.concatenate(parts).astype("<f8").tobytes()


class HourlyGrid:
    """Some histories summarised by the hour, in arrays of shape [columns, histories, hours].

    `count`, `low` and `high` describe the readings within each hour. `first`, `last` and
    `last_read_hours` describe all those up to its end. Position h - 1 is for hour h, and every
    history runs on to the last hour of the longest.
    """

    def __init__(self, histories: Sequence[History], width: int) -> None:
        length = max(history.last_hour for history in histories)
        self._shape = width, len(histories), length
        # These two hold every history's readings, one history after another.
        self.hours = np.concatenate([history.hours for history in histories])
        self.values = np.concatenate([history.values for history in histories])
        columns = np.concatenate([history.columns for history in histories])
        owners = np.repeat(np.arange(len(histories)), [len(each.hours) for each in histories])
        tracks = columns * len(histories) + owners
        self._cells = tracks * length + np.maximum(np.ceil(self.hours).astype(np.intp), 1) - 1

        self.count = self.total(np.ones(len(tracks)))
        self.low = self._reduce(np.fmin, self.values, np.nan)
        self.high = self._reduce(np.fmax, self.values, np.nan)

        # Position -1 stands for no reading, and picks the NaN that is appended here.
        values, positions = np.append(self.values, np.nan), np.arange(len(tracks))
        newest = np.maximum.accumulate(self._reduce(np.maximum, positions, -1), axis=-1)
        self.last = values[newest]
        self.last_read_hours = np.append(self.hours, np.nan)[newest]

        oldest = np.full(width * len(histories), len(tracks))
        np.minimum.at(oldest, tracks, positions)
        self.first = np.where(newest < 0, np.nan, values[oldest].reshape(width, -1, 1))
        # For each reading: how far it is above the first reading of its column and history.
        self.rises = self.values - values[oldest[tracks]]

    def total(self, amounts: Floats) -> Floats:
        """Given an amount for each reading, returns the sums within each hour."""
        sums = np.bincount(self._cells, amounts, math.prod(self._shape))
        return sums.astype(np.float64, copy=False).reshape(self._shape)

    def _reduce(self, pick: np.ufunc, amounts: NDArray[Any], empty: float) -> NDArray[Any]:
        cells = np.full(math.prod(self._shape), empty, amounts.dtype)
        pick.at(cells, self._cells, amounts)
        return cells.reshape(self._shape)


def trailing(hourly: Floats, hours: int, before_admission: float = np.nan) -> Floats:
    """Returns for each hour the last `hours` values up to it, oldest first, on a new first axis.

    The hours are the last axis of `hourly`. The result is a view, and must not be written to.
    """
    *others, length = hourly.shape
    padded = np.full((*others, hours - 1 + length), before_admission, np.float64)
    padded[..., hours - 1 :] = hourly
    # NumPy's `sliding_window_view` gives the same, but its checks cost more than a short history.
    strides = padded.itemsize, *padded.strides
    return as_strided(padded, (hours, *hourly.shape), strides, writeable=False)


def ratio(numerator: Floats, denominator: Floats, least: float = 0.0) -> Floats:
    """Divides, and gives NaN wherever the denominator is not above `least`."""
    return numerator / np.where(denominator > least, denominator, np.nan)
