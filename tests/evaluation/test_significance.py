import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from labwatt.evaluation.answers import Answers
from labwatt.evaluation.roc import auroc_difference
from labwatt.evaluation.significance import compare_aurocs, compare_costs, holm


@pytest.mark.parametrize(
    ("p_values", "adjusted"),
    [
        ([], []),
        ([0.2], [0.2]),
        # From the least: 4 × 0.005, 3 × 0.01, 2 × 0.03, and 0.04, which is raised to the last.
        ([0.01, 0.04, 0.03, 0.005], [0.03, 0.06, 0.06, 0.02]),
        ([0.6, 0.7, 0.02], [1, 1, 0.06]),
        ([0.01, 0.01], [0.02, 0.02]),
    ],
)
def test_holms_adjustment_by_hand(p_values, adjusted):
    assert holm(p_values) == pytest.approx(adjusted)


def test_only_a_real_difference_in_auroc_is_significant():
    random = np.random.default_rng(0)
    truth = np.arange(400) % 2
    refused = np.arange(400) < 10
    answers, scores = {}, {}
    for name, separation in (("good", 1.5), ("as good", 1.5), ("poor", 0.3)):
        probability = expit(random.normal(size=len(truth)) + separation * truth)
        scores[name] = probability[~refused]
        probability[refused] = np.nan
        both = np.column_stack([1 - probability, probability])
        answers[name] = Answers.at_cutoff(truth, both, 0.5)
    p_values = compare_aurocs(answers)
    assert p_values["good", "poor"] == p_values["poor", "good"] < 0.001
    # Holm leaves the largest p-value as it is.
    unadjusted = auroc_difference(truth[~refused], scores["good"], scores["as good"])[1]
    assert p_values["good", "as good"] == pytest.approx(unadjusted)
    assert unadjusted > 0.05


def test_costs_are_compared_round_by_round():
    cheap = np.random.default_rng(0).uniform(1, 2, 10)
    repeats = {"cheap": cheap * 1e-9, "middle": cheap * 1.01e-9, "dear": cheap * 1.02e-9}
    tests = compare_costs(repeats)
    # Ten rounds in the same order have a chance of 2 in 1,024, and there are three pairs.
    assert list(tests.wilcoxon_p.values()) == pytest.approx([3 * 2 / 1024] * 6)
    assert tests.friedman_p == pytest.approx(stats.chi2.sf(20, df=2))
    assert tests.shapiro_p_by_model["cheap"] == pytest.approx(stats.shapiro(cheap).pvalue)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rounds", [10, 100])
def test_equal_costs_do_not_differ(rounds):
    costs = np.random.default_rng(0).uniform(1, 2, rounds)
    tests = compare_costs({"one": costs, "two": costs, "three": costs})
    assert set(tests.wilcoxon_p.values()) == {1}
    assert tests.friedman_p == 1
