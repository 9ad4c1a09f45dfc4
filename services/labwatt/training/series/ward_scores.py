"""Computes MEWS and NEWS2 hour by hour, as baselines to compare a model with.

Each uses every sign's last reading. A sign that the data lacks, or that has not been measured yet,
scores no points.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from labwatt.core.arrays import Flags, Floats
from labwatt.lab.recognition import recognise
from labwatt.lab.schema import Field
from labwatt.lab.units import conversion
from labwatt.series.history import History, HourlyGrid

ALARM_POINTS = 5

# The points for each band, keyed by the band's highest value.
Bands = Mapping[float, int]


@dataclass(frozen=True)
class WardScore:
    """The points table of an early-warning score."""

    name: str
    # Each vital sign is named as in the table of analytes, and is in its first unit there.
    bands: Mapping[str, Bands]
    # A single input with this many points also raises the alarm.
    single_alarm_points: float = inf


# These are the Royal College of Physicians' bands of 2017, with the first saturation scale.
NEWS2 = WardScore(
    "NEWS2",
    {
        "breathing rate": {8: 3, 11: 1, 20: 0, 24: 2, inf: 3},
        "pulse": {40: 3, 50: 1, 90: 0, 110: 1, 130: 2, inf: 3},
        "systolic pressure": {90: 3, 100: 2, 110: 1, 219: 0, inf: 3},
        "temperature": {35: 3, 36: 1, 38: 0, 39: 1, inf: 2},
        "oxygen saturation": {91: 3, 93: 2, 95: 1, inf: 0},
        "inspired oxygen": {0.21: 0, inf: 2},
        "coma scale": {14: 3, inf: 0},
    },
    single_alarm_points=3,
)
MEWS = WardScore(
    "MEWS",
    {
        "breathing rate": {8: 2, 14: 0, 20: 1, 29: 2, inf: 3},
        "pulse": {40: 2, 50: 1, 100: 0, 110: 1, 129: 2, inf: 3},
        "systolic pressure": {70: 3, 80: 2, 100: 1, 199: 0, inf: 2},
        "temperature": {34.99: 2, 38.4: 0, inf: 2},
        # The coma scale stands in for AVPU: unresponsive, pain, voice and alert.
        "coma scale": {3: 3, 8: 2, 13: 1, inf: 0},
    },
)


class WardScorer:
    """Computes one ward score from whichever of a task's fields are its vital signs."""

    def __init__(self, score: WardScore, fields: Sequence[Field]) -> None:
        self._score = score
        self._vitals = list(score.bands)
        # For each field, these give its input (or -1) and its conversion to the bands' unit.
        self._inputs = np.full(len(fields), -1)
        self._factors, self._offsets = np.ones(len(fields)), np.zeros(len(fields))
        for column, field in enumerate(fields):
            known = recognise(field)
            if known and known.analyte.name in score.bands:
                to_bands = conversion(known.unit, known.analyte.units[0], known.analyte)
                assert to_bands, "a field is recognised only in a unit that converts"
                self._inputs[column] = self._vitals.index(known.analyte.name)
                self._factors[column], self._offsets[column] = to_bands.factor, to_bands.offset
        self.inputs = [self._vitals[index] for index in np.unique(self._inputs[self._inputs >= 0])]
        self.absent_inputs = [vital for vital in self._vitals if vital not in self.inputs]

    def __call__(self, history: History) -> tuple[Floats, Flags]:
        """Returns the points at each hour, and whether they raise the alarm."""
        used = self._inputs[history.columns] >= 0
        columns = history.columns[used]
        values = (history.values[used] * self._factors[columns] + self._offsets[columns]).round(6)
        inputs = History(history.hours[used], self._inputs[columns], values, history.last_hour)
        last = HourlyGrid([inputs], len(self._vitals)).last[:, 0]
        points = np.column_stack(list(map(_points, self._score.bands.values(), last)))
        total = points.sum(axis=1)
        single = points.max(axis=1) >= self._score.single_alarm_points
        return total, (total >= ALARM_POINTS) | single


def _points(bands: Bands, values: Floats) -> Floats:
    # NaN sorts after every band.
    return np.array([*bands.values(), 0.0])[np.searchsorted(list(bands), values)]
