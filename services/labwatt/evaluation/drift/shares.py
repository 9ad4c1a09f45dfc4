"""Lists the shares of specimens that are watched. Any drift in a field raises one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.lab.bins import edges_of, percentile_edges
from labwatt.lab.schema import Field, FieldBins


class Change(StrEnum):
    """The ways in which a field can drift."""

    HIGHER = auto()
    LOWER = auto()
    # The words of a category have no order, so only their mix can change.
    MIX = auto()
    MORE_GAPS = auto()
    FEWER_GAPS = auto()

    @property
    def is_of_gaps(self) -> bool:
        return self in (Change.MORE_GAPS, Change.FEWER_GAPS)


@dataclass(frozen=True)
class WatchedShare:
    """The share of specimens in one bin or a run of them, or else outside them.

    A share of gaps is of all specimens, and any other is of those that have a value.
    """

    field: Field
    change: Change
    bins: range
    is_outside: bool
    # For a bundle without bins, this is only the most that the share can have been.
    in_training: float
    training_specimens: float


class WatchList:
    """All the shares that are watched in one version of a task."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.shares: list[WatchedShare] = []
        start, spans, rows = 1, [], _fewest_training_rows(fields)
        for field in fields:
            gaps = start + len(edges_of(field)) + 1
            shares = _from_bins(field, field.bins) if field.bins else _from_spread(field, rows)
            for share in shares:
                self.shares.append(share)
                whole = (0, 1) if share.change.is_of_gaps else (start, gaps)
                spans.append((start + share.bins.start, start + share.bins.stop, *whole))
            start = gaps + 1
        self._spans = np.array(spans, np.intp).reshape(-1, 4).T
        self._is_outside = np.array([share.is_outside for share in self.shares], bool)
        self.in_training = np.array([share.in_training for share in self.shares])
        self.training_specimens = np.array([share.training_specimens for share in self.shares])

    def tally(self, counts: Integers) -> tuple[Floats, Floats]:
        """Returns each share's numerator and denominator, by day.

        A day's row in `counts` has its number of specimens, and then each field's bins and gaps.
        """
        running = np.pad(counts.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
        before_bins, after_bins, before_whole, after_whole = (running[:, at] for at in self._spans)
        inside, totals = after_bins - before_bins, after_whole - before_whole
        return np.where(self._is_outside, totals - inside, inside), totals


def _from_bins(field: Field, bins: FieldBins) -> Iterator[WatchedShare]:
    size = len(bins.edges) + 1
    runs: list[tuple[Change, range, bool]] = []
    for at in range(size):
        if field.kind == "category":
            runs.append((Change.MIX, range(at, at + 1), False))
            # Of two words, one can only become rarer as the other becomes more common.
            if size > 2:
                runs.append((Change.MIX, range(at, at + 1), True))
        elif at:
            runs += [(Change.HIGHER, range(at, size), False), (Change.LOWER, range(at), False)]
    if not field.required:
        gaps = range(size, size + 1)
        runs += [(Change.MORE_GAPS, gaps, False), (Change.FEWER_GAPS, gaps, True)]
    for change, run, is_outside in runs:
        total = sum(bins.counts if change.is_of_gaps else bins.counts[:-1])
        inside = sum(bins.counts[run.start : run.stop])
        count = total - inside if is_outside else inside
        if count < total:
            yield WatchedShare(field, change, run, is_outside, count / total, total)


def _fewest_training_rows(fields: Sequence[Field]) -> int:
    """Returns a safe guess at the size of training, for a bundle without bins to count it from.

    Percentiles were rounded outwards to values that were seen. So a value lies beyond the 0.1th
    only among over 1,000, and the 1st differs from it only among over 100.
    """
    if any(field.extreme_rate for field in fields):
        return 1000
    if any(field.spread and field.spread.p0_1 < field.spread.p1 for field in fields):
        return 100
    return 50


def _from_spread(field: Field, rows: int) -> Iterator[WatchedShare]:
    edges = edges_of(field)
    size = len(edges) + 1
    if field.spread:
        lower, upper = percentile_edges(field.spread)
        with_value = rows * (1 - field.missing_rate)
        for edge, most in lower.items():
            run = range(edges.index(edge) + 1)
            yield WatchedShare(field, Change.LOWER, run, False, most, with_value)
        for edge, most in upper.items():
            run = range(edges.index(edge) + 1, size)
            yield WatchedShare(field, Change.HIGHER, run, False, most, with_value)
    # The missing rate includes the rows that a server would refuse, so a fall in it shows nothing.
    if not field.required:
        gaps = range(size, size + 1)
        yield WatchedShare(field, Change.MORE_GAPS, gaps, False, field.missing_rate, rows)
