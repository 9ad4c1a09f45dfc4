import numpy as np
import pytest

from labwatt.evaluation.follow_up import FollowUp
from labwatt.evaluation.monitoring import AlarmLimits
from labwatt.evaluation.proportions import wilson

SENSITIVITY, SPECIFICITY = 0.85, 0.8


def simulated(random, specimens, negatives_cultured=1.0):
    truth = (random.random(specimens) < 0.25).astype(int)
    is_right = random.random(specimens) < np.where(truth, SENSITIVITY, SPECIFICITY)
    called = np.where(is_right, truth, 1 - truth)
    is_cultured = (called == 1) | (random.random(specimens) < negatives_cultured)
    return FollowUp(2, np.where(is_cultured, truth, -1), called, np.full(specimens, np.nan))


def test_a_corrected_interval_holds_the_truth_about_19_times_in_20():
    random = np.random.default_rng(0)
    figures = [simulated(random, 1500, 0.1).corrected_figures for _ in range(200)]
    for name, truth in (("sensitivity", SENSITIVITY), ("specificity", SPECIFICITY)):
        held = [each[name].low <= truth <= each[name].high for each in figures]
        assert np.mean(held) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize("specimens", [60, 1500])
def test_a_model_as_good_as_its_bundle_says_seldom_raises_the_alarm(specimens):
    random, limits, alarms = np.random.default_rng(0), AlarmLimits(), 0
    for _ in range(300):
        in_bundle = {
            "sensitivity": wilson(random.binomial(100, SENSITIVITY), 100),
            "specificity": wilson(random.binomial(300, SPECIFICITY), 300),
        }
        checks = limits.alarms(simulated(random, specimens).fair_figures, in_bundle, None)
        assert len(checks) == 3
        alarms += not all(check.passed for check in checks)
    assert alarms <= 6
