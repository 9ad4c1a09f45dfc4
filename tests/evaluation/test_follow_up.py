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


def test_a_grey_zone_is_corrected_for_the_ruled_out_specimens_that_got_no_culture():
    # Each row is a truth, an answer and a count. One in ten of the negative answers is cultured.
    rows = [(1, 1, 50), (0, 1, 10), (1, -2, 30), (0, -2, 90), (1, 0, 2), (0, 0, 78), (-1, 0, 720)]
    truth, called, counts = np.array(rows).T
    follow_up = FollowUp(2, truth.repeat(counts), called.repeat(counts), np.full(980, np.nan))
    figures = {name: figure.value for name, figure in follow_up.fair_figures.items()}
    assert figures["sensitivity"] == pytest.approx(50 / 100)
    assert figures["rule_out_sensitivity"] == pytest.approx(80 / 100)
    assert figures["rule_in_specificity"] == pytest.approx(870 / 880)


def test_refusals_that_the_bundle_foretold_raise_no_alarm():
    here, in_bundle = {"refusal_rate": wilson(400, 2000)}, {"refusal_rate": wilson(60, 300)}
    assert AlarmLimits().alarms(here, in_bundle, None)[0].passed
    assert not AlarmLimits().alarms(here, {}, None)[0].passed
    assert not AlarmLimits(max_refusal_rate=0.1).alarms(here, in_bundle, None)[0].passed
