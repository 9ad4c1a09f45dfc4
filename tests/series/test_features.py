import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labwatt.series.features import FeatureMaker, Sign
from labwatt.series.history import History
from labwatt.series.smoothing import smoothed
from tests.series.plain_features import features_at

PULSE, CUFF, LINE, LACTATE, WARD = range(5)
SIGNS = [
    Sign(name="pulse", fields=(PULSE,), pace="monitored"),
    Sign(name="pressure", fields=(CUFF, LINE), pace="charted"),
    Sign(name="lactate", fields=(LACTATE,), pace="occasional"),
    Sign(name="ward", fields=(WARD,), pace="fixed", levels=(1, 2, 3)),
]
MAKER = FeatureMaker(SIGNS)
NAMES = [feature.name for feature in MAKER.features]

times = st.floats(0, 40) | st.integers(0, 40).map(float)
readings = st.lists(st.tuples(times, st.integers(0, 4), st.floats(-300, 300)), max_size=60)


def hourly(observations):
    hours, columns, values = np.array(observations, float).reshape(-1, 3).T
    return MAKER.hourly(History.of(hours, columns.astype(np.intp), values))


def at_end(observations):
    return dict(zip(NAMES, hourly(observations)[-1].tolist(), strict=True))


def monitor(end_hours, hertz, amplitude=3):
    seconds = np.arange(600.0)
    waves = 80 + amplitude * np.sin(2 * np.pi * hertz * seconds)
    return [(end_hours - s / 3600, PULSE, wave) for s, wave in zip(seconds, waves, strict=True)]


@settings(max_examples=60)
@given(readings, st.integers(1, 39), st.booleans())
def test_no_feature_sees_the_future(observations, cut, monitored):
    if monitored:
        observations = observations + monitor(cut + 0.05, 0.1)
    whole = hourly([*observations, (40, PULSE, math.nan)])
    known_by_then = [each for each in observations if each[0] <= cut]
    np.testing.assert_array_equal(hourly([*known_by_then, (cut, PULSE, math.nan)]), whole[:cut])


@settings(max_examples=30)
@given(readings, st.randoms())
def test_order_and_repeats_change_nothing(observations, random):
    shuffled = random.sample(observations, len(observations)) + observations[:3]
    np.testing.assert_array_equal(hourly(shuffled), hourly(observations))


def random_history(hours, count, seed=0):
    """The cuff starts late, and the line later still."""
    random = np.random.default_rng(seed)
    times, columns = random.uniform(0, hours, count), random.integers(0, 5, count)
    values = np.where(columns == WARD, 2, random.normal(80, 10, count).round(1))
    kept = ~np.isin(columns, (CUFF, LINE)) | (times > 3 * columns)
    return History.of(times[kept], columns[kept], values[kept])


def monitored_history():
    hours = np.arange(2 * 3600) / 3600
    values = np.random.default_rng(0).normal(80, 3, len(hours))
    return History.of(hours, np.full(len(hours), PULSE), values)


@pytest.mark.parametrize(
    ("history", "hours"),
    [
        pytest.param(random_history(60, 30), range(1, 57, 2), id="a ward's rounds"),
        pytest.param(random_history(40, 600), range(1, 41), id="intensive care"),
        pytest.param(random_history(1000, 6000), [25, 600, 601, 1000], id="six weeks"),
        pytest.param(monitored_history(), [1, 2], id="a monitor"),
    ],
)
def test_every_feature_follows_its_definition(history, hours):
    rows = MAKER.hourly(history)
    for hour in hours:
        expected = dict.fromkeys(NAMES, math.nan) | features_at(hour, history, SIGNS)
        found = dict(zip(NAMES, rows[hour - 1].tolist(), strict=True))
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-6, nan_ok=True)


def test_histories_have_the_same_features_together_as_alone():
    lengths = [30, 500, 1, 48, 48, 9, 150, 47]
    histories = [random_history(hours, 5 * hours, seed) for seed, hours in enumerate(lengths)]
    histories.insert(3, monitored_history())
    alone = np.concatenate([MAKER.hourly(history) for history in histories])
    np.testing.assert_array_equal(MAKER.hourly(*histories), alone)


def test_a_steady_sign_is_perfectly_regular():
    found = at_end([(hour, CUFF, 96.7) for hour in range(1, 20)])
    measures = "approximate entropy", "skewness", "inertia", "energy"
    assert [found[f"pressure: {measure} over 24 h"] for measure in measures] == [0, 0, 0, 1]
    assert math.isnan(found["pressure: fluctuation exponent over 24 h"])


def test_a_reading_counts_from_the_hour_that_it_falls_in():
    features = hourly([(0, LACTATE, 1), (2, LACTATE, 2), (2.01, LACTATE, 3)])
    assert features[:, NAMES.index("lactate: last")].tolist() == [1, 2, 3]


def test_summaries_since_admission():
    hours, values = [1, 2.5, 9.5], [2, 6, 4]
    found = at_end([(hour, LACTATE, value) for hour, value in zip(hours, values, strict=True)])
    expected = {"first": 2, "last": 4, "min": 2, "max": 6, "mean": 4, "change": 2}
    expected |= {"spread": np.std(values), "trend": np.polyfit(hours, values, 1)[0]}
    expected |= {"readings per hour": 0.3, "hours since read": 0.5}
    assert {name: found[f"lactate: {name}"] for name in expected} == pytest.approx(expected)


def test_buckets_pool_fields_and_carry_the_last_value_forward():
    found = at_end([(1, CUFF, 100), (3, LINE, 120), (9, LINE, 90), (12, CUFF, 70)])
    buckets = {
        hours: [found[f"pressure: {measure} {hours} h ago"] for measure in ("min", "mean", "max")]
        for hours in ("0-4", "4-8", "8-12")
    }
    assert buckets == {"0-4": [70, 80, 90], "4-8": [120, 120, 120], "8-12": [100, 110, 120]}
    assert math.isnan(found["pressure: mean 12-16 h ago"])


def test_the_last_day_forgets_what_came_before():
    found = at_end([(1, CUFF, 200), (20, CUFF, 100), (30, CUFF, 120)])
    measures = "max", "mean", "total", "spread", "trend"
    assert [found[f"pressure: {m} over 24 h"] for m in measures] == [120, 110, 220, 10, 2]


def test_signs_that_move_apart_correlate_negatively():
    rising = [(hour, PULSE, 70 + hour) for hour in range(1, 13)]
    falling = [(hour, CUFF, 140 - 2 * hour) for hour in range(3, 13)]
    assert at_end(rising + falling)["pulse and pressure: correlation over 24 h"] == pytest.approx(
        -1
    )


@pytest.mark.parametrize(("hertz", "strong", "weak"), [(0.1, "low", "high"), (0.25, "high", "low")])
def test_a_wave_puts_its_variance_in_its_own_band(hertz, strong, weak):
    found = at_end(monitor(2, hertz, amplitude=3))
    assert found[f"pulse: {strong}-frequency power"] == pytest.approx(3**2 / 2, rel=0.01)
    assert found[f"pulse: {weak}-frequency power"] < 0.01


def test_there_is_no_spectrum_when_readings_are_too_far_apart():
    assert math.isnan(at_end(monitor(2, 0.1)[::2])["pulse: low-frequency power"])


def test_each_level_of_a_category_is_a_feature():
    found = at_end([(0, WARD, 2)])
    assert [found[f"ward: is {level}"] for level in (1, 2, 3)] == [0, 1, 0]


def test_a_feature_is_shared_among_its_fields():
    shares = dict(zip(NAMES, MAKER.shares_by_field().tolist(), strict=True))
    assert shares["pressure: last"] == [0, 0.5, 0.5, 0, 0, 0]
    assert shares["(hours)"] == [0, 0, 0, 0, 0, 1]


def test_smoothing_starts_at_the_first_risk():
    assert smoothed([0.2, 0.6, 0.6], 0.25).tolist() == pytest.approx([0.2, 0.3, 0.375])
