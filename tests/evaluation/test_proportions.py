import numpy as np
import pytest
from scipy import stats

from labwatt.evaluation.proportions import predictive_value, wilson


@pytest.mark.parametrize(
    ("count", "total"), [(0, 1), (1, 1), (0, 20), (20, 20), (1, 29), (81, 263), (4990, 5000)]
)
def test_wilsons_interval_is_scipys(count, total):
    expected = stats.binomtest(count, total).proportion_ci(0.95, method="wilson")
    figure = wilson(count, total)
    assert figure.value == count / total
    assert (figure.low, figure.high) == pytest.approx((expected.low, expected.high), abs=1e-7)


def test_a_predictive_value_follows_bayes_rule():
    # Of 1,000 people, 50 are ill and 45 of them are found. Of the other 950, 190 are called ill.
    assert predictive_value(90, 100, 40, 200, 0.05).value == pytest.approx(45 / (45 + 190))


def test_a_predictive_values_interval_covers_the_truth_95_times_in_100():
    random = np.random.default_rng(0)
    truth = 0.8 * 0.1 / (0.8 * 0.1 + 0.15 * 0.9)
    covered = []
    for _ in range(3000):
        found, false_calls = random.binomial(150, 0.8), random.binomial(300, 0.15)
        figure = predictive_value(found, 150, false_calls, 300, 0.1)
        covered.append(figure.low <= truth <= figure.high)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_no_false_call_among_a_few_specimens_is_not_certainty():
    figure = predictive_value(18, 20, 0, 20, 0.05)
    assert figure.value == figure.high == 1
    assert figure.low < 0.2
