"""Runs quick work inline and slow work off the event loop, behind a bounded queue."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from labwatt.backends.settings import QueueSettings
from labwatt.core.errors import DeadlineError, OverloadedError

T = TypeVar("T")

# Work that is quicker than this runs on the event loop, because a change of thread costs more.
INLINE_SECONDS = 0.001
_MAX_BACKLOG_SECONDS = 5


class Workers:
    """A pool of threads with a bounded queue. Only one event loop may use it."""

    def __init__(self, name: str, settings: QueueSettings) -> None:
        self._name = name
        self._settings = settings
        self._pool = ThreadPoolExecutor(settings.threads, name)
        self._jobs = 0
        self._backlog_seconds = 0.0

    async def run(
        self, work: Callable[[], T], expected_seconds: float, deadline: float | None = None
    ) -> tuple[T, float]:
        """Returns the work's result and the CPU seconds that it took.

        Work that is cancelled or overdue while it waits is dropped. A full queue raises
        `OverloadedError`.
        """
        if expected_seconds <= INLINE_SECONDS:
            return _timed(work, deadline)

        self._admit()
        self._jobs += 1
        self._backlog_seconds += expected_seconds
        try:
            return await asyncio.wrap_future(self._pool.submit(_timed, work, deadline))
        finally:
            self._jobs -= 1
            self._backlog_seconds -= expected_seconds

    def _admit(self) -> None:
        waiting = self._jobs - self._settings.threads
        wait_seconds = self._backlog_seconds / self._settings.threads
        is_too_slow = waiting >= 0 and wait_seconds > _MAX_BACKLOG_SECONDS
        if waiting >= self._settings.queue_length or is_too_slow:
            raise OverloadedError(
                f"The {self._name} queue is full: send less at once, or add replicas."
            )


def _timed(work: Callable[[], T], deadline: float | None) -> tuple[T, float]:
    if deadline is not None and time.monotonic() > deadline:
        raise DeadlineError("The deadline passed before the work began: allow more time.")
    started = time.thread_time()
    return work(), time.thread_time() - started
