"""Threads for work that is too slow to run where calls arrive, behind a bounded queue."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from labwatt.backends.settings import QueueSettings
from labwatt.core.errors import DeadlineError, OverloadedError

T = TypeVar("T")

# Work that is quicker than this stays on the thread that has it, since a change costs too much.
INLINE_SECONDS = 0.001
_MAX_BACKLOG_SECONDS = 5


class Workers:
    """A pool of threads with a bounded queue. Any thread may hand it work."""

    def __init__(self, name: str, settings: QueueSettings) -> None:
        self._name = name
        self._settings = settings
        self._pool = ThreadPoolExecutor(settings.threads, name)
        self._lock = threading.Lock()
        self._jobs = 0
        self._backlog_seconds = 0.0

    def submit(
        self,
        work: Callable[[], T],
        expected_seconds: float,
        deadline: float | None = None,
        may_shed: bool = True,
    ) -> Future[T]:
        """Queues the work, which is dropped if it is cancelled or overdue while it waits.

        A full queue raises `OverloadedError`, unless `may_shed` is false.
        """

        def work_if_in_time() -> T:
            check_deadline(deadline)
            return work()

        with self._lock:
            if may_shed:
                self.check_room()
            self._jobs += 1
            self._backlog_seconds += expected_seconds
        future = self._pool.submit(work_if_in_time)
        future.add_done_callback(lambda _: self._release(expected_seconds))
        return future

    def check_room(self) -> None:
        """Raises `OverloadedError` if the queue is full."""
        waiting = self._jobs - self._settings.threads
        wait_seconds = self._backlog_seconds / self._settings.threads
        is_too_slow = waiting >= 0 and wait_seconds > _MAX_BACKLOG_SECONDS
        if waiting >= self._settings.queue_length or is_too_slow:
            raise OverloadedError(
                f"The {self._name} queue is full: send less at once, or add replicas."
            )

    def _release(self, expected_seconds: float) -> None:
        with self._lock:
            self._jobs -= 1
            self._backlog_seconds -= expected_seconds


def check_deadline(deadline: float | None) -> None:
    """Raises `DeadlineError` if this time on the monotonic clock has passed."""
    if deadline is not None and time.monotonic() > deadline:
        raise DeadlineError("The deadline passed before the work began: allow more time.")
