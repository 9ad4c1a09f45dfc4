"""Things built from files that an operator may replace while the service runs."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from labwatt.core.errors import InputError

T = TypeVar("T")
log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0


class Reloading(Generic[T]):
    """A value that is rebuilt when its files change. While they are broken, the last one holds."""

    def __init__(self, paths: Iterable[Path | None], build: Callable[[], T]) -> None:
        self._paths = [path for path in paths if path]
        self._build = build
        self._lock = threading.Lock()
        self._contents = self._read()
        self._value = build()
        self._problem: str | None = None
        self._last_good = time.monotonic()
        self._next_check = self._last_good + _CHECK_SECONDS

    def current(self) -> T:
        """Returns the latest good value. The files are read at most once a second."""
        if self._paths and time.monotonic() >= self._next_check:
            with self._lock:
                self._reload()
                self._next_check = time.monotonic() + _CHECK_SECONDS
        return self._value

    def problem_lasting(self, seconds: float) -> str | None:
        """Says why the files cannot be used, unless they were seen to be good within `seconds`."""
        self.current()
        if self._problem and time.monotonic() - self._last_good > seconds:
            return self._problem
        return None

    def _reload(self) -> None:
        try:
            contents = self._read()
            if contents != self._contents or self._problem:
                self._value, self._contents = self._build(), contents
                log.info("Reloaded", extra={"files": self._paths})
        except InputError as error:
            self._note_problem(str(error))
        except OSError as error:
            self._note_problem(f"{error.filename} cannot be read ({error.strerror}): restore it.")
        else:
            self._problem, self._last_good = None, time.monotonic()

    def _note_problem(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("Cannot reload", extra={"problem": problem})
        self._problem = problem

    def _read(self) -> list[bytes]:
        return [path.read_bytes() for path in self._paths]
