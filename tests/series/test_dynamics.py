"""The vectorised measures, against their definitions written out plainly."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from labwatt.series import dynamics

RANDOM = np.random.default_rng(0)
SERIES = [RANDOM.normal(size=24), RANDOM.normal(size=24).cumsum(), RANDOM.integers(0, 3, 15) * 1.0]


def scores_of(series):
    """As a window in which the sign's first reading may come late."""
    return dynamics.standardised(np.r_[np.full(24 - len(series), np.nan), series][None])


@pytest.mark.parametrize("series", SERIES)
def test_approximate_entropy(series):
    def phi(length):
        runs = [series[start : start + length] for start in range(len(series) - length + 1)]
        matches = [[np.abs(a - b).max() <= 0.2 * series.std() for b in runs] for a in runs]
        return np.log(np.mean(matches, axis=1)).mean()

    assert dynamics.approximate_entropy(scores_of(series))[0] == pytest.approx(phi(2) - phi(3))


@pytest.mark.parametrize("series", SERIES)
def test_fluctuation_exponent(series):
    walk, sizes = (series - series.mean()).cumsum(), []
    for length in dynamics.BOX_LENGTHS:
        x, boxes = np.arange(length), walk[len(walk) % length :].reshape(-1, length)
        residuals = [box - np.polyval(np.polyfit(x, box, 1), x) for box in boxes]
        sizes.append(np.sqrt(np.mean(np.square(residuals))))
    slope = np.polyfit(np.log(dynamics.BOX_LENGTHS), np.log(sizes), 1)[0]
    assert dynamics.fluctuation_exponent(scores_of(series))[0] == pytest.approx(slope)


@pytest.mark.parametrize("series", SERIES)
def test_co_occurrence(series):
    levels = np.digitize((series - series.mean()) / series.std(), [-1.5, -0.5, 0.5, 1.5])
    shares = {pair: n / (len(levels) - 1) for pair, n in Counter(pairwise(levels)).items()}
    found = {name: each[0] for name, each in dynamics.co_occurrence(scores_of(series)).items()}
    assert found == pytest.approx(
        {
            "energy": sum(share**2 for share in shares.values()),
            "inertia": sum((i - j) ** 2 * share for (i, j), share in shares.items()),
            "homogeneity": sum(share / (1 + (i - j) ** 2) for (i, j), share in shares.items()),
        }
    )


def test_correlation():
    found = dynamics.correlation(SERIES[0][None], SERIES[1][None])[0]
    assert found == pytest.approx(np.corrcoef(SERIES[0], SERIES[1])[0, 1])


def test_a_steady_sign_is_perfectly_regular():
    steady = scores_of(np.full(24, 36.7))
    assert dynamics.approximate_entropy(steady)[0] == 0
    assert dynamics.co_occurrence(steady)["energy"][0] == 1
    assert np.isnan(dynamics.fluctuation_exponent(steady)[0])


def test_a_few_points_measure_nothing():
    few = scores_of(SERIES[0][:7])
    measures = [dynamics.approximate_entropy(few), *dynamics.co_occurrence(few).values()]
    assert np.isnan(measures).all()
