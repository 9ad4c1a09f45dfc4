"""Holds millions of ids in Arrow, where they take a fifth of the memory of Python's strings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from labwatt.core.arrays import Flags, Integers

ABSENT = -1
# Only this many ids are Python's strings at one time.
_IDS_PER_CHUNK = 20_000
# Arrow's own pool would keep the memory of its large hash tables, which NumPy could not then use.
_POOL = pyarrow.system_memory_pool()


def release_memory() -> None:
    """Gives freed memory back to the system, so that one step's leavings add to no other's peak."""
    for pool in _POOL, pyarrow.default_memory_pool():
        pool.release_unused()


@dataclass(frozen=True)
class Ids:
    """A column of ids."""

    _array: Any

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[str]:
        starts = range(0, len(self), _IDS_PER_CHUNK)
        chunks = (self._array.slice(start, _IDS_PER_CHUNK).to_pylist() for start in starts)
        return chain.from_iterable(chunks)

    def take(self, rows: Integers) -> "Ids":
        """Returns only these ids."""
        return Ids(self._array.take(rows))

    def matches(self, pattern: str) -> Flags:
        """Returns whether each id, as a whole, matches a regular expression."""
        return np.array(compute.match_substring_regex(self._array, f"^(?:{pattern})$"), bool)

    def distinct(self) -> tuple["Ids", Integers]:
        """Returns the different ids, and the position of each id among them."""
        encoded = compute.dictionary_encode(self._array, memory_pool=_POOL)
        return Ids(encoded.dictionary), np.array(encoded.indices)

    def positions_in(self, others: "Ids") -> Integers:
        """Returns the position of each id among the others, or `ABSENT`."""
        positions = compute.index_in(self._array, others._array, memory_pool=_POOL)
        return np.array(positions.fill_null(ABSENT))


class GrowingIds:
    """Collects ids as they are read."""

    def __init__(self) -> None:
        self._chunks: list[Any] = []
        self._waiting: list[str] = []

    def append(self, text: str) -> None:
        """Adds an id at the end."""
        self._waiting.append(text)
        if len(self._waiting) == _IDS_PER_CHUNK:
            self._close_chunk()

    def finish(self) -> Ids:
        """Returns the ids, and lets go of them."""
        self._close_chunk()
        chunks, self._chunks = self._chunks, []
        return Ids(pyarrow.concat_arrays(chunks, _POOL))

    def _close_chunk(self) -> None:
        self._chunks.append(pyarrow.array(self._waiting, pyarrow.string(), memory_pool=_POOL))
        self._waiting.clear()
