"""Bounds how many Bundles are in memory, without letting those that wait shut others out."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class BundleTurns:
    """The turns of the Bundles of one range of sizes. Only the event loop may use it.

    A Bundle keeps its turn while it waits for a power budget. Some turns are therefore added for
    waiting, and no more Bundles than that may wait, so that a single specimen always finds a turn.
    """

    def __init__(self, at_once: int, waiting: int) -> None:
        self.turn = asyncio.Semaphore(at_once + waiting)
        self._most_waiting = waiting
        self._scoring = 0

    @contextmanager
    def scoring(self) -> Iterator[bool]:
        """Counts a Bundle that the pipeline has, and yields whether it may wait there."""
        self._scoring += 1
        try:
            yield self._scoring <= self._most_waiting
        finally:
            self._scoring -= 1
