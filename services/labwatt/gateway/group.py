"""Sorts calls into groups, each of which is read, run and concluded as if it were one call."""

import time
from collections.abc import Sequence
from typing import cast

from labwatt.backends.grouping import quick_groups
from labwatt.backends.runtime import Output
from labwatt.backends.workers import INLINE_SECONDS
from labwatt.gateway.kinds.kind import Conclusion, Reading, Rows
from labwatt.gateway.kinds.specimens import check_ids
from labwatt.gateway.query import Query

# A call that takes longer than this gains little from a group, and would hold up the others in it.
SMALL_SECONDS = INLINE_SECONDS / 2


class Group:
    """Calls with one purpose that one model of one version answers. Only small calls share one."""

    __slots__ = (
        *("concluded_at", "cpu_seconds", "is_small", "model", "purpose", "queries", "ran_at"),
        *("read_at", "reading", "reading_from", "seconds", "started_at", "version"),
    )

    reading: Reading
    # These times are on the monotonic clock.
    reading_from: float
    read_at: float
    ran_at: float
    concluded_at: float

    def __init__(self, queries: list[Query], is_small: bool) -> None:
        first = queries[0]
        self.queries = queries
        self.version = first.version
        self.model = first.route.candidate
        self.purpose = first.purpose
        self.is_small = is_small
        # This is the sum of the calls' guesses.
        self.seconds = sum(query.seconds for query in queries)
        # This is the CPU time of translating, reading and concluding. A call whose translation was
        # timed is always in a group of its own.
        self.cpu_seconds = first.translation_cpu_seconds
        self.started_at = time.monotonic()

    @property
    def deadline(self) -> float | None:
        """The time after which no call of the group wants its answer, if there is one."""
        latest = 0.0
        for query in self.queries:
            if query.call.deadline is None:
                return None
            latest = max(latest, query.call.deadline)
        return latest

    def read(self) -> None:
        """Has the task's kind check all the specimens, and make one input for the model."""
        self.reading_from = time.monotonic()
        started, kind, first = time.thread_time(), self.version.kind, self.queries[0].specimens
        if isinstance(first, Rows):
            self.reading = kind.read_rows([cast("Rows", each.specimens) for each in self.queries])
        else:
            self.reading = kind.read(first)
        check_ids(self.reading.ids)
        self.cpu_seconds += time.thread_time() - started
        self.read_at = time.monotonic()

    def conclude(self, output: Output) -> tuple[Conclusion, Sequence[Conclusion]]:
        """Returns the results of the whole group and of each call, which its API has encoded."""
        started, queries = time.thread_time(), self.queries
        self.reading.findings.refusals |= output.refusals
        whole = self.version.kind.conclude(self.reading, output, self.model.card)
        parts: Sequence[Conclusion] = [whole]
        if len(queries) > 1:
            parts = whole.split([cast("Rows", query.specimens) for query in queries])
        for query, part in zip(queries, parts, strict=True):
            query.encode(part)
        self.cpu_seconds += time.thread_time() - started
        self.concluded_at = time.monotonic()
        return whole, parts

    def stage_seconds(self, now: float) -> tuple[float, float, float]:
        """Returns how long reading, running and, up to now, concluding have taken."""
        read_at, ran_at = self.read_at, self.ran_at
        return read_at - self.started_at, ran_at - read_at, now - ran_at


def grouped(queries: Sequence[Query]) -> list[Group]:
    """Returns the groups of small calls, and then each other call alone, the quickest first.

    A group holds no more than can be read, or run, without leaving the calling thread.
    """
    small, large = [], []
    for query in queries:
        specimens, model = query.specimens, query.route.candidate
        rows = len(specimens.ids) if isinstance(specimens, Rows) else 0
        if not rows or query.seconds > SMALL_SECONDS or model.seconds_for(rows) > SMALL_SECONDS:
            large.append(Group([query], is_small=False))
        else:
            # A candidate belongs to one version, so its identity stands for both.
            key = id(model), query.purpose
            small.append((query, key, max(query.seconds, rows * model.cost.seconds)))
    large.sort(key=lambda group: group.seconds)
    return [Group(members, is_small=True) for members in quick_groups(small)] + large
