"""Measures a process's memory, and frees what large calls leave behind."""

import ctypes
import gc
import mmap
import os
import sys
from contextlib import suppress
from functools import cache

_STEP_BYTES = 64 * 2**20
_QUIET_SECONDS = 2
# Python collects garbage after 700 new objects. A batch of calls makes and frees that many, and
# imports make far more, which last.
_OBJECTS_BEFORE_COLLECTING = 20_000


class Reclaimer:
    """Frees unused memory whenever the process reaches a new size, and once it is quiet again.

    Python's collector counts objects and not bytes, so an exception's traceback can keep a request
    of many megabytes for a long time. Steady traffic reaches no new size, and so pays nothing.
    """

    def __init__(self) -> None:
        self._peak_bytes = resident_bytes()
        self._has_grown = False
        self._busy_at = 0.0

    def review(self, size_bytes: int, is_busy: bool, now: float) -> None:
        """Does whatever is due at this size of the process. `now` is on the monotonic clock."""
        if size_bytes > self._peak_bytes + _STEP_BYTES:
            _free_unused_memory()
            self._peak_bytes, self._has_grown, self._busy_at = size_bytes, True, now
        elif is_busy:
            self._busy_at = now
        elif self._has_grown and now - self._busy_at > _QUIET_SECONDS:
            _free_unused_memory()
            self._peak_bytes, self._has_grown = resident_bytes(), False


def collect_garbage_rarely() -> None:
    """Has Python's collector wait for far more new objects than it usually does."""
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)


def trim_heap() -> None:
    """Hands memory that has been freed back to the system."""
    # Only glibc has this function, and only glibc needs it.
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def resident_bytes() -> int:
    """Returns the memory that this process holds, or 0 on a system other than Linux."""
    if sys.platform != "linux":
        return 0
    return int(os.pread(_statistics_file(), 256, 0).split()[1]) * mmap.PAGESIZE


@cache
def _statistics_file() -> int:
    # It stays open, so that it can still be read when connections have taken every descriptor.
    return os.open("/proc/self/statm", os.O_RDONLY)


def _free_unused_memory() -> None:
    gc.collect()
    trim_heap()
