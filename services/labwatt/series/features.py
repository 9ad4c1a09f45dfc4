"""A history's features at every hour, for training and serving alike.

Row h - 1 depends only on the readings up to hour h.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from labwatt.core.arrays import Floats, Floats32, Indices
from labwatt.core.record import Record
from labwatt.series import dynamics
from labwatt.series.history import History, HourlyGrid, ratio, trailing

# This names the feature that is the time since admission. No field is likely to have this name.
HOURS = "(hours)"
BUCKETS = 6
BUCKET_HOURS = 4
WINDOW_HOURS = BUCKETS * BUCKET_HOURS
CORRELATED_SIGNS = 6
# A trend needs readings that lie at least about half an hour apart.
_LEAST_TIME_VARIANCE = 0.05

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
    """One measure for several subjects, with the shape [hours, subjects].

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
        for block in self._blocks(nothing):
            for subject in block.subjects:
                measured = tuple(signs[position] for position in subject)
                self.features.append(Feature(block.measure, measured, block.bucket))

    def hourly(self, history: History) -> Floats32:
        """Returns an array [hours, features], with NaN for what cannot be known yet."""
        blocks = [block.values for block in self._blocks(history)]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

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

    def _blocks(self, history: History) -> Iterator[_Block]:
        readings, signs = np.nonzero(self._feeds[history.columns])
        pooled = History(
            history.hours[readings], signs, history.values[readings], history.last_hour
        )
        grid = HourlyGrid(pooled, len(self._signs))
        now = np.arange(1.0, history.last_hour + 1)[:, None]
        sums = _running_sums(grid)

        yield _Block(HOURS, [()], now)
        yield _Block("last", _alone(np.arange(len(self._signs))), grid.last)
        for position, sign in enumerate(self._signs):
            for level in sign.levels:
                last = grid.last[:, [position]]
                yield _Block(f"is {level:g}", [(position,)], (last == level) + 0 * last)
        timed = _alone(self._timed)
        for measure, values in _since_admission(grid, sums, now).items():
            yield _Block(measure, timed, values[:, self._timed])
        yield from self._recent(grid, sums[..., self._charted])
        for position in self._paced("monitored"):
            own = pooled.columns == position
            cuts = np.arange(1, history.last_hour + 1)
            powers = dynamics.band_powers(pooled.hours[own], pooled.values[own], cuts)
            for measure, values in powers.items():
                yield _Block(measure, [(position,)], values[:, None])

    def _recent(self, grid: HourlyGrid, sums: Floats) -> Iterator[_Block]:
        """Yields features of the charted signs' last day. A gap holds the last value."""
        charted, subjects = self._charted, _alone(self._charted)
        first, last = grid.first[:, charted], grid.last[:, charted]

        def mean_over(hours: int) -> Floats:
            count, total = np.moveaxis(_within(sums[:, :2], hours), 1, 0)
            return np.where(count > 0, first + ratio(total, count), last)

        def extreme(pick: np.ufunc, hourly: Floats, hours: int) -> Floats:
            picked = pick.reduce(trailing(hourly[:, charted], hours), -1)
            return np.where(np.isnan(picked), last, picked)

        newest_bucket = {
            "min": extreme(np.fmin, grid.low, BUCKET_HOURS),
            "max": extreme(np.fmax, grid.high, BUCKET_HOURS),
            "mean": mean_over(BUCKET_HOURS),
        }
        for measure, values in newest_bucket.items():
            earlier = trailing(values, WINDOW_HOURS)
            for bucket in range(BUCKETS):
                ago = bucket * BUCKET_HOURS
                name = f"{measure} {ago}-{ago + BUCKET_HOURS} h ago"
                yield _Block(name, subjects, earlier[..., -1 - ago], bucket)

        windows = trailing(mean_over(1), WINDOW_HOURS)
        scores = dynamics.standardised(windows)
        of_the_day = {
            "min": extreme(np.fmin, grid.low, WINDOW_HOURS),
            "max": extreme(np.fmax, grid.high, WINDOW_HOURS),
            "mean": mean_over(WINDOW_HOURS),
            "total": _within(sums[:, 1], WINDOW_HOURS) + first * _within(sums[:, 0], WINDOW_HOURS),
            **_spread_and_trend(_within(sums, WINDOW_HOURS)),
            **dynamics.shape(scores),
            "approximate entropy": dynamics.approximate_entropy(scores),
            "fluctuation exponent": dynamics.fluctuation_exponent(scores),
            **dynamics.co_occurrence(scores),
        }
        for measure, values in of_the_day.items():
            yield _Block(f"{measure} over {WINDOW_HOURS} h", subjects, values)
        yield _Block(f"mean over {WINDOW_HOURS // 2} h", subjects, mean_over(WINDOW_HOURS // 2))

        left, right = np.array(self._pairs, np.intp).reshape(-1, 2).T
        correlations = dynamics.correlation(windows[:, left], windows[:, right])
        pairs = list(zip(charted[left], charted[right], strict=True))
        yield _Block(f"correlation over {WINDOW_HOURS} h", pairs, correlations)


def _alone(positions: Indices) -> list[tuple[int, ...]]:
    return [(position,) for position in positions.tolist()]


def _running_sums(grid: HourlyGrid) -> Floats:
    """Returns the sums so far of 1, x, x², t, t² and tx, with the shape [hours, 6, signs].

    x is measured from the sign's first reading, so that a steady sign sums to exactly 0.
    """
    t = grid.history.hours
    x = grid.history.values - grid.first[-1, grid.history.columns]
    hourly = [grid.count, *map(grid.total, (x, x * x, t, t * t, t * x))]
    return np.stack(hourly, 1).cumsum(0)


def _within(running: Floats, hours: int) -> Floats:
    recent = running.copy()
    recent[hours:] -= running[:-hours]
    return recent


def _spread_and_trend(sums: Floats) -> dict[str, Floats]:
    x, xx, t, tt, tx = np.moveaxis(ratio(sums[:, 1:], sums[:, :1], least=1), 1, 0)
    return {
        "spread": np.sqrt(np.maximum(xx - x * x, 0)),
        "trend": ratio(tx - t * x, tt - t * t, _LEAST_TIME_VARIANCE),
    }


def _since_admission(grid: HourlyGrid, sums: Floats, now: Floats) -> dict[str, Floats]:
    count, total = sums[:, 0], sums[:, 1]
    return {
        "first": grid.first,
        "min": np.fmin.accumulate(grid.low),
        "max": np.fmax.accumulate(grid.high),
        "mean": grid.first + ratio(total, count),
        "change": grid.last - grid.first,
        "readings per hour": count / now,
        "hours since read": now - grid.last_read_hours,
        **_spread_and_trend(sums),
    }
