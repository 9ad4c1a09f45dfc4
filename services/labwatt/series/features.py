"""A history's features at every hour, for training and serving alike.

Row h - 1 depends only on the readings up to hour h.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, pairwise
from typing import Literal

import numpy as np

from labwatt.core.arrays import Floats, Floats32, Indices
from labwatt.core.record import Record
from labwatt.series import dynamics
from labwatt.series.dynamics import StandardWindows
from labwatt.series.history import History, HourlyGrid, ratio, trailing

# This names the feature that is the time since admission. No field is likely to have this name.
HOURS = "(hours)"
BUCKETS = 6
BUCKET_HOURS = 4
WINDOW_HOURS = BUCKETS * BUCKET_HOURS
CORRELATED_SIGNS = 6
# A trend needs readings that lie at least about half an hour apart.
_LEAST_TIME_VARIANCE = 0.05
_ROUNDING = 1e-6
# Histories are computed together up to this many hours, beyond which they outgrow the CPU's cache.
_HOURS_AT_ONCE = 400

Pace = Literal["fixed", "occasional", "charted", "monitored"]


class Sign(Record):
    """One quantity over time. Several fields may measure it, such as a cuff and a line."""

    name: str
    # These are positions among the task's fields.
    fields: tuple[int, ...]
    # A sign is read once, now and then as laboratory tests are, every few hours, or every second.
    pace: Pace
    # Each of these values of a category becomes a feature.
    levels: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Feature:
    """One input of a model: a measure, such as the trend, of one sign or of a pair."""

    measure: str
    signs: tuple[Sign, ...]
    # Bucket 0 is the last four hours, bucket 1 the four before them, and so on.
    bucket: int | None = None

    @property
    def name(self) -> str:
        """The feature's name in reports, such as `HR: trend`."""
        subject = " and ".join(sign.name for sign in self.signs)
        return f"{subject}: {self.measure}" if subject else self.measure


@dataclass(frozen=True, slots=True)
class _Block:
    """One measure for several subjects, which broadcasts to [subjects, histories, hours].

    A subject is a sign or a pair of signs, given by position.
    """

    measure: str
    subjects: Sequence[tuple[int, ...]]
    values: Floats
    bucket: int | None = None


class FeatureMaker:
    """Computes the features of one task. It is thread-safe.

    Correlations are computed among the first few charted signs, so the order of `signs` matters.
    """

    def __init__(self, signs: Sequence[Sign]) -> None:
        self._signs = signs
        self._timed = self._paced("occasional", "charted", "monitored")
        self._charted = self._paced("charted", "monitored")
        self._pairs = list(combinations(range(min(len(self._charted), CORRELATED_SIGNS)), 2))
        width = max(field for sign in signs for field in sign.fields) + 1
        self._feeds = np.zeros((width, len(signs)), bool)
        for position, sign in enumerate(signs):
            self._feeds[sign.fields, position] = True

        nothing = History.of(np.empty(0), np.empty(0, np.intp), np.empty(0))
        self.features: list[Feature] = []
        for block in self._blocks([nothing]):
            for subject in block.subjects:
                measured = tuple(signs[position] for position in subject)
                self.features.append(Feature(block.measure, measured, block.bucket))

    def hourly(self, *histories: History) -> Floats32:
        """Returns an array [hours, features], with NaN for what cannot be known yet.

        It has the hours of one history after those of another. Several cost less together.
        """
        lengths = [history.last_hour for history in histories]
        ends = np.cumsum(lengths).tolist()
        rows = np.empty((sum(lengths), len(self.features)), np.float32)
        for group in _groups_of_like_length(lengths):
            features = self._features_of([histories[position] for position in group])
            for member, position in enumerate(group):
                length, end = lengths[position], ends[position]
                rows[end - length : end] = features[:, member, :length].T
        return rows

    def shares_by_field(self) -> Floats:
        """Returns an array [features, fields + 1] that divides each feature among its fields.

        The last column is for the time since admission.
        """
        shares = np.zeros((len(self.features), len(self._feeds) + 1))
        for row, feature in zip(shares, self.features, strict=True):
            for sign in feature.signs:
                row[list(sign.fields)] = 1
            row[-1] = not feature.signs
        return ratio(shares, shares.sum(axis=1, keepdims=True))

    def _paced(self, *paces: Pace) -> Indices:
        return np.flatnonzero([sign.pace in paces for sign in self._signs])

    def _features_of(self, histories: Sequence[History]) -> Floats32:
        """Returns an array [features, histories, hours of the longest]."""
        length = max(history.last_hour for history in histories)
        features, end = np.empty((len(self.features), len(histories), length), np.float32), 0
        # Each block is let go once it is stored, so that the next can use its memory.
        for block in self._blocks(histories):
            start, end = end, end + len(block.subjects)
            features[start:end] = block.values
        return features

    def _by_sign(self, history: History) -> History:
        """Returns the history with its readings under their signs, in place of their fields."""
        feeds = self._feeds.take(history.columns, axis=0)
        readings, signs = np.divmod(np.flatnonzero(feeds), len(self._signs))
        return History(history.hours[readings], signs, history.values[readings], history.last_hour)

    def _blocks(self, histories: Sequence[History]) -> Iterator[_Block]:
        pooled = list(map(self._by_sign, histories))
        grid = HourlyGrid(pooled, len(self._signs))
        cuts = np.arange(1, grid.last.shape[-1] + 1)
        now = cuts.astype(np.float64)
        sums = _running_sums(grid)

        yield _Block(HOURS, [()], now)
        yield _Block("last", _alone(np.arange(len(self._signs))), grid.last)
        for position, sign in enumerate(self._signs):
            last = grid.last[position : position + 1]
            for level in sign.levels:
                yield _Block(f"is {level:g}", [(position,)], (last == level) + 0 * last)
        timed = _alone(self._timed)
        for measure, values in _since_admission(grid, sums, now):
            yield _Block(measure, timed, values[self._timed])
        yield from self._recent(grid, sums[:, self._charted])
        for position in self._paced("monitored"):
            spectra = []
            for history in pooled:
                own = history.columns == position
                spectra.append(dynamics.band_powers(history.hours[own], history.values[own], cuts))
            for measure in spectra[0]:
                values = np.array([[powers[measure] for powers in spectra]])
                yield _Block(measure, [(position,)], values)

    def _recent(self, grid: HourlyGrid, sums: Floats) -> Iterator[_Block]:
        """Yields features of the charted signs' last day. A gap holds the last value."""
        charted, subjects = self._charted, _alone(self._charted)
        first, last = grid.first[charted], grid.last[charted]

        def mean_over(hours: int) -> Floats:
            count, total = _within(sums[:2], hours)
            return np.where(count > 0, first + ratio(total, count), last)

        def or_last(extremes: Floats) -> Floats:
            return np.where(np.isnan(extremes), last, extremes)

        lowest = reduce(np.fmin, trailing(grid.low[charted], BUCKET_HOURS))
        highest = reduce(np.fmax, trailing(grid.high[charted], BUCKET_HOURS))
        newest_bucket = {
            "min": or_last(lowest),
            "max": or_last(highest),
            "mean": mean_over(BUCKET_HOURS),
        }
        for measure, values in newest_bucket.items():
            for bucket, earlier in enumerate(_buckets(values)):
                ago = bucket * BUCKET_HOURS
                name = f"{measure} {ago}-{ago + BUCKET_HOURS} h ago"
                yield _Block(name, subjects, earlier, bucket)

        day = _DayWindows(mean_over(1))
        day_sums = _within(sums, WINDOW_HOURS)
        of_the_day = {
            "min": or_last(reduce(np.fmin, _buckets(lowest))),
            "max": or_last(reduce(np.fmax, _buckets(highest))),
            "mean": mean_over(WINDOW_HOURS),
            "total": day_sums[1] + first * day_sums[0],
            **_spread_and_trend(day_sums),
            **day.measures(),
        }
        for measure, values in of_the_day.items():
            yield _Block(f"{measure} over {WINDOW_HOURS} h", subjects, values)
        yield _Block(f"mean over {WINDOW_HOURS // 2} h", subjects, mean_over(WINDOW_HOURS // 2))

        pairs = [(charted[left], charted[right]) for left, right in self._pairs]
        yield _Block(f"correlation over {WINDOW_HOURS} h", pairs, day.correlations(self._pairs))


class _DayWindows:
    """The last 24 hourly means of each charted sign, at every hour of every history."""

    def __init__(self, means: Floats) -> None:
        # A mean is NaN only before the sign's first reading.
        is_known = ~np.isnan(means)
        self._points = np.minimum(is_known.cumsum(-1), WINDOW_HOURS)
        self._values = trailing(np.where(is_known, means, 0), WINDOW_HOURS, 0)
        # The layout sets the order in which NumPy sums. A stored tree may branch on the rounding
        # in a skewness of 0, and a lone sign's windows have always been summed as columns.
        layout: Literal["C", "F"] = "F" if len(means) == 1 else "C"
        values = np.asarray(self._values.copy().reshape(WINDOW_HOURS, means.size), order=layout)
        self._windows = StandardWindows.of(values, self._points.ravel())

    def measures(self) -> dict[str, Floats]:
        """Returns each measure of how a sign moves, with the shape [signs, histories, hours]."""
        # The costly measures skip the signs that a patient lacks, and each sign's first hours.
        usable = np.flatnonzero(self._points >= dynamics.LEAST_POINTS)
        windows = self._windows.take(usable)
        of_usable = {
            "approximate entropy": windows.approximate_entropy(),
            "fluctuation exponent": windows.fluctuation_exponent(),
            **windows.co_occurrence(),
        }
        measures = self._windows.shape()
        for name, values in of_usable.items():
            measures[name] = np.full(self._points.size, np.nan)
            measures[name][usable] = values
        return {name: values.reshape(self._points.shape) for name, values in measures.items()}

    def correlations(self, pairs: Sequence[tuple[int, int]]) -> Floats:
        """Returns each pair's correlation over the hours that both of its signs have."""
        scores = self._windows.scores.reshape(self._values.shape)
        products = np.empty((len(pairs), *self._points.shape[1:]))
        for row, (left, right) in enumerate(pairs):
            products[row] = (scores[:, left] * scores[:, right]).sum(0)

        sides = np.array(pairs, np.intp).reshape(-1, 2).T
        left_points, right_points = self._points[sides]
        shared = np.minimum(left_points, right_points)
        is_enough = shared >= dynamics.LEAST_POINTS
        # Where one sign began later than the other, both are scaled again over their shared hours.
        # So are signs that move with no correlation at all. What is left of theirs is rounding,
        # on which a stored tree may branch, so it must be summed in the order that training used.
        both_move = np.asarray(scores[:, :CORRELATED_SIGNS].any(0))[sides].all(0)
        is_rounding = both_move & (np.abs(products) < _ROUNDING)
        again = np.nonzero(((left_points != right_points) | is_rounding) & is_enough)
        pair, history, hour = again
        rescaled = []
        for signs in sides:
            values = np.asfortranarray(self._values[:, signs[pair], history, hour])
            rescaled.append(StandardWindows.of(values, shared[again]).scores)
        products[again] = (rescaled[0] * rescaled[1]).sum(0)
        return products / np.where(is_enough, shared, np.nan)


def history_rows(features: Floats32) -> list[slice]:
    """Returns the rows that each history takes in an array from `FeatureMaker.hourly`."""
    # The first feature is the number of the hour, which starts again at 1 in each history.
    later_starts = np.flatnonzero(features[1:, 0] == 1) + 1
    return [slice(*ends) for ends in pairwise([0, *later_starts.tolist(), len(features)])]


def _groups_of_like_length(lengths: Sequence[int]) -> Iterator[list[int]]:
    """Yields the positions of histories to compute together, so that little is padding."""
    longest_first = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(lengths):
        count = max(1, _HOURS_AT_ONCE // lengths[longest_first[start]])
        yield longest_first[start : start + count]
        start += count


def _alone(positions: Indices) -> list[tuple[int, ...]]:
    return [(position,) for position in positions.tolist()]


def _buckets(newest_bucket: Floats) -> Floats:
    """Given a measure of the last four hours, returns it for each bucket, on a new first axis."""
    return trailing(newest_bucket, WINDOW_HOURS)[::-BUCKET_HOURS]


def _running_sums(grid: HourlyGrid) -> Floats:
    """Returns the sums so far of 1, x, x², t, t² and tx, on a new first axis.

    x is measured from the sign's first reading, so that a steady sign sums to exactly 0.
    """
    t, x = grid.hours, grid.rises
    sums = np.empty((6, *grid.count.shape))
    grid.count.cumsum(-1, out=sums[0])
    for row, amounts in enumerate((x, x * x, t, t * t, t * x), 1):
        grid.total(amounts).cumsum(-1, out=sums[row])
    return sums


def _within(running: Floats, hours: int) -> Floats:
    recent = running.copy()
    recent[..., hours:] -= running[..., :-hours]
    return recent


def _spread_and_trend(sums: Floats) -> dict[str, Floats]:
    x, xx, t, tt, tx = ratio(sums[1:], sums[0], least=1)
    return {
        "spread": np.sqrt(np.maximum(xx - x * x, 0)),
        "trend": ratio(tx - t * x, tt - t * t, _LEAST_TIME_VARIANCE),
    }


def _since_admission(grid: HourlyGrid, sums: Floats, now: Floats) -> Iterator[tuple[str, Floats]]:
    count, total = sums[:2]
    yield "first", grid.first
    yield "min", np.fmin.accumulate(grid.low, axis=-1)
    yield "max", np.fmax.accumulate(grid.high, axis=-1)
    yield "mean", grid.first + ratio(total, count)
    yield "change", grid.last - grid.first
    yield "readings per hour", count / now
    yield "hours since read", now - grid.last_read_hours
    yield from _spread_and_trend(sums).items()
