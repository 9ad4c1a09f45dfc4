"""Things built from files that an operator may replace while the service runs."""

import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from labwatt.errors import InputError

T = TypeVar("T")
log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0


class Renewed(Generic[T]):
    """Built again when its files change. While they are half replaced, the last good one holds."""

    def __init__(self, paths: Iterable[Path | None], build: Callable[[], T]) -> None:
        self._paths = [path for path in paths if path]
        self._build = build
        self._contents = self._read()
        self._value = build()
        self._next_check = time.monotonic() + _CHECK_SECONDS

    def current(self) -> T:
        if self._paths and time.monotonic() >= self._next_check:
            self._next_check = time.monotonic() + _CHECK_SECONDS
            self._renew()
        return self._value

    def _renew(self) -> None:
        try:
            if (contents := self._read()) != self._contents:
                self._contents = contents
                self._value = self._build()
                log.info("Reloaded", extra={"files": self._paths})
        except (InputError, OSError) as error:
            log.warning("Keeping what was loaded before", extra={"problem": str(error)})

    def _read(self) -> list[bytes]:
        return [path.read_bytes() for path in self._paths]
