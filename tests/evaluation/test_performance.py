"""The clinical figures, each against a calculation that shares no code with it."""

import json

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats.contingency import relative_risk
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score

from labwatt.evaluation.answers import Answers
from labwatt.evaluation.performance import Performance
from labwatt.evaluation.thresholds import net_benefit


def performance(truth, risks, patients=None):
    answers = Answers.at_cutoff(np.asarray(truth), np.column_stack([1 - risks, risks]), 0.5)
    return Performance(answers, ("no", "yes"), patients)


@pytest.fixture(scope="module")
def overconfident():
    random = np.random.default_rng(0)
    log_odds = random.normal(-0.7, 1.5, 500)
    return (random.random(500) < expit(log_odds)).astype(int), expit(2 * log_odds + 1)


def test_likelihood_ratios_are_ratios_of_two_risks(overconfident):
    truth, risks = overconfident
    for name, given in ("positive", risks >= 0.5), ("negative", risks < 0.5):
        with_it, without = given[truth == 1], given[truth == 0]
        expected = relative_risk(with_it.sum(), len(with_it), without.sum(), len(without))
        found = performance(truth, risks).likelihood_ratios[name]
        bounds = expected.confidence_interval()
        assert (found.value, found.low, found.high) == pytest.approx(
            (expected.relative_risk, *bounds)
        )


def test_the_calibration_line_is_that_of_a_logistic_regression(overconfident):
    truth, risks = overconfident
    line, log_odds = performance(truth, risks).calibration, logit(risks)
    fitted = LogisticRegression(C=np.inf, tol=1e-10).fit(log_odds[:, None], truth)
    assert line["slope"].value == pytest.approx(fitted.coef_.item(), abs=1e-4)
    weights = fitted.predict_proba(log_odds[:, None]).prod(axis=1)
    error = (np.cov(log_odds, aweights=weights, bias=True) * weights.sum()) ** -0.5
    assert line["slope"].high - line["slope"].value == pytest.approx(1.96 * error, abs=1e-4)

    shift = brentq(lambda shift: expit(log_odds + shift).sum() - truth.sum(), -5, 5)
    error = (expit(log_odds + shift) * expit(-log_odds - shift)).sum() ** -0.5
    assert dict(line["intercept"]) == pytest.approx(
        {"value": shift, "low": shift - 1.96 * error, "high": shift + 1.96 * error}, abs=1e-4
    )


def test_copies_of_a_patients_specimen_add_no_certainty(overconfident):
    truth, risks = overconfident
    patients = np.repeat(np.arange(500), 4)
    once, copied = (
        performance(truth, risks),
        performance(truth[patients], risks[patients], patients),
    )
    assert dict(copied.calibration["slope"]) == pytest.approx(dict(once.calibration["slope"]))
    assert copied.likelihood_ratios["positive"].low == pytest.approx(
        once.likelihood_ratios["positive"].low
    )


def test_each_round_cutoff_gets_its_own_figures(overconfident):
    truth, risks = overconfident
    table = performance(truth, risks).figures_by_cutoff
    assert len(table) > 10
    for cutoff, figures in table.items():
        assert figures["sensitivity"].value == recall_score(truth, risks >= cutoff)
        assert figures["npv"].value == precision_score(truth, risks >= cutoff, pos_label=0)


def test_net_benefit_weighs_false_alarms_by_the_odds_and_does_not_act_on_a_refusal():
    truth, risks = np.array([1, 1, 1, 0, 0]), np.array([0.9, 0.2, np.nan, 0.6, 0.1])
    found = net_benefit(truth, risks, np.array([0.2, 0.5, 0.8]))
    assert found == pytest.approx([(2 - 1 / 4) / 5, 0, 1 / 5])


def test_a_perfect_model_has_no_slope_and_still_makes_valid_json():
    perfect = performance([0] * 20 + [1] * 20, np.repeat([0.0, 1.0], 20))
    summary = json.loads(json.dumps(perfect.summary(), allow_nan=False))
    ratio = summary["likelihood_ratios"]["positive"]
    assert (ratio["value"], ratio["high"], "slope" in summary["calibration"]) == (None, None, False)
    assert 1 < ratio["low"] < 41


def test_one_of_many_classes_is_judged_against_the_rest():
    truth, called = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 1, -1, 0, 2])
    figures = Performance(Answers(truth, np.eye(3)[called], called), "abc").of_class(1).figures
    assert [figures[name].value for name in ("sensitivity", "specificity")] == [1 / 2, 3 / 4]
