import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics

from labwatt.evaluation.roc import auroc, auroc_difference, roc_curve

Z_95 = stats.norm.ppf(0.975)


def specimens(seed, separation=1.0, count=150):
    """Scores are rounded, so that many are tied."""
    random = np.random.default_rng(seed)
    positive = np.arange(count) % 3 == 0
    return positive, (random.normal(size=count) + separation * positive).round(1)


def delong_covariance(positive, *models):
    """DeLong's covariance matrix of the areas, from every pair of a positive and a negative."""
    by_positive, by_negative = [], []
    for scores in models:
        in_order = (np.sign(scores[positive, None] - scores[None, ~positive]) + 1) / 2
        by_positive.append(in_order.mean(axis=1))
        by_negative.append(in_order.mean(axis=0))
    return np.cov(by_positive) / positive.sum() + np.cov(by_negative) / (~positive).sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_curve_is_scikit_learns(seed):
    positive, scores = specimens(seed)
    false_rate, true_rate, thresholds = metrics.roc_curve(positive, scores, drop_intermediate=False)
    curve = roc_curve(positive, scores)
    assert curve.thresholds == pytest.approx(thresholds[1:])
    assert curve.sensitivity == pytest.approx(true_rate[1:])
    assert curve.specificity == pytest.approx(1 - false_rate[1:])


@pytest.mark.parametrize("separation", [-1, 0, 1.5])
def test_the_area_and_its_interval_are_delongs(separation):
    positive, scores = specimens(0, separation)
    area = metrics.roc_auc_score(positive, scores)
    margin = Z_95 * np.sqrt(delong_covariance(positive, scores))
    for given in (scores, np.column_stack([-scores, scores])):
        figure = auroc(positive.astype(int), given)
        assert (figure.low, figure.value, figure.high) == pytest.approx(
            (area - margin, area, area + margin)
        )


def test_the_difference_is_delongs_paired_test():
    positive, one = specimens(0)
    other = (one + np.random.default_rng(1).normal(size=len(one))).round(1)
    expected = metrics.roc_auc_score(positive, one) - metrics.roc_auc_score(positive, other)
    error = np.sqrt(np.array([1, -1]) @ delong_covariance(positive, one, other) @ [1, -1])
    figure, p_value = auroc_difference(positive, one, other)
    assert (figure.low, figure.value, figure.high) == pytest.approx(
        (expected - Z_95 * error, expected, expected + Z_95 * error)
    )
    assert p_value == pytest.approx(2 * stats.norm.sf(abs(expected) / error))
    assert auroc_difference(positive, one, one)[1] == 1


def test_several_classes_give_scikit_learns_area_and_an_interval_as_wide_as_its_spread():
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [120, 60, 30])
    figures = []
    for _ in range(400):
        scores = softmax(random.normal(size=(len(truth), 3)) + np.eye(3)[truth], axis=1)
        figures.append(auroc(truth, scores))
    assert figures[-1].value == pytest.approx(
        metrics.roc_auc_score(truth, scores, multi_class="ovr")
    )
    margin = np.mean([figure.value - figure.low for figure in figures])
    assert margin == pytest.approx(Z_95 * np.std([figure.value for figure in figures]), rel=0.1)


def test_perfect_separation_is_bounded_as_a_run_of_successes_is():
    positive = np.arange(40) >= 34
    figure = auroc(positive, np.arange(40.0))
    assert figure.value == figure.high == 1
    assert figure.low == pytest.approx(stats.binomtest(6, 6).proportion_ci(0.95).low)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_mistake_never_raises_the_lower_bound(classes):
    truth = np.repeat(np.arange(classes), 8)
    perfect = np.eye(classes)[truth]
    flawed = perfect.copy()
    flawed[0] = flawed[-1]
    assert auroc(truth, flawed).value < 1
    assert auroc(truth, flawed).low <= auroc(truth, perfect).low == pytest.approx(0.631, abs=0.001)


def test_one_positive_specimen_proves_nothing():
    positive, scores = np.arange(200) == 190, np.arange(200.0)
    figure = auroc(positive, scores)
    assert figure.value == pytest.approx(190 / 199)
    assert figure.low < 0.5
    assert auroc_difference(positive, scores, np.roll(scores, 100))[1] > 0.05
