import numpy as np
import pytest

from labwatt.lab.schema import Field, Spread
from labwatt.series.history import History
from labwatt.training.series.ward_scores import MEWS, NEWS2, WardScorer

HEALTHY = {"RR": 12, "HR": 70, "NISysABP": 120, "Temp": 98.6, "SpO2": 98, "FiO2": 0.21, "GCS": 15}


def field(name, like=None):
    """With no unit, so that the temperature is found to be in Fahrenheit by its values alone."""
    usual = HEALTHY[like or name]
    spread = Spread(p0_1=usual, p1=usual, median=usual, p99=usual, p99_9=usual)
    return Field(name=name, kind="number", spread=spread)


def scored(score, readings):
    """Points and alarm in the second hour, of readings made in the first."""
    values = np.array([*readings.values(), np.nan])
    hours = np.r_[np.ones(len(readings)), 2]
    history = History.of(hours, np.arange(len(values)), values)
    points, alarm = WardScorer(score, list(map(field, readings)))(history)
    return points[-1], alarm[-1]


@pytest.mark.parametrize(
    ("changes", "news2", "mews"),
    [
        ({}, (0, False), (0, False)),
        ({"HR": 90, "RR": 20, "Temp": 100.4}, (0, False), (1, False)),
        ({"HR": 111, "RR": 21}, (4, False), (4, False)),
        ({"HR": 111, "RR": 21, "NISysABP": 100}, (6, True), (5, True)),
        ({"SpO2": 91}, (3, True), (0, False)),
        ({"FiO2": 0.4, "Temp": 95}, (5, True), (0, False)),
        ({"GCS": 3, "Temp": 102.4}, (5, True), (5, True)),
        ({"GCS": np.nan}, (0, False), (0, False)),
    ],
)
def test_points_and_alarms(changes, news2, mews):
    assert scored(NEWS2, HEALTHY | changes) == news2
    assert scored(MEWS, HEALTHY | changes) == mews


def test_absent_inputs_are_named():
    fields = [field("heart_rate", "HR"), field("Systolic BP", "NISysABP"), field("Resp rate", "RR")]
    scorer = WardScorer(MEWS, fields)
    assert scorer.absent_inputs == ["temperature", "coma scale"]
