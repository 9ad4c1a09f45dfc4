"""Naive Bayes and the density-based models, with the bins and evidence under them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

from labwatt.learners.bins import Bins
from labwatt.learners.dlr import BinnedDensityLogisticClassifier, DensityLogisticClassifier
from labwatt.learners.evidence import Histogram, deal_folds
from labwatt.learners.naive_bayes import NaiveBayesClassifier

WEIGHTED = [DensityLogisticClassifier, BinnedDensityLogisticClassifier]
ADDITIVE = [*WEIGHTED, NaiveBayesClassifier]


def patients(rows=3000, fields=2, seed=0):
    """The first field raises the log-odds by 2 for each standard deviation; the rest are noise."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, fields))
    return values, (random.random(rows) < expit(2 * values[:, 0])).astype(int)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.lists(st.floats(width=32, allow_infinity=False) | st.sampled_from([0, 1]), max_size=80),
    st.integers(2, 20),
)
def test_no_bin_of_numbers_describes_fewer_than_five_rows(values, most):
    values = np.array(values, np.float32)
    bins = Bins.of_numbers(values, most)
    counts = np.bincount(bins.locate(values), minlength=len(bins))
    assert counts[-1] == np.isnan(values).sum()
    assert len(bins.edges) < most
    assert len(bins.edges) == 0 or counts[:-1].min() >= 5


def test_a_very_common_value_leaves_the_other_bins_to_the_rest():
    values = np.append(np.zeros(9000), np.arange(1, 1001)).astype(np.float32)
    assert len(Bins.of_numbers(values, 20).edges) >= 13


@pytest.mark.parametrize("classes", [2, 3])
def test_the_bandwidths_slope_matches_a_finite_difference(classes):
    values = np.random.default_rng(0).lognormal(size=300).astype(np.float32)
    labels = np.argsort(np.argsort(values)) // 40 % classes
    values[::10] = np.nan
    field = Histogram(values, labels, deal_folds(labels, np.random.RandomState(0)), False, 32)
    difference = (field.held_out(0.3 * np.exp(1e-5)) - field.held_out(0.3 * np.exp(-1e-5))) / 2e-5
    np.testing.assert_allclose(field.held_out_slope(0.3), difference, atol=1e-6)


def test_naive_bayes_by_hand():
    # Level 0 has 2 positives in 10 and level 1 has 8; one pseudo-row of each class joins both.
    level = np.repeat([0, 1], 10)
    labels = np.repeat([1, 0, 1, 0], [2, 8, 8, 2])
    model = NaiveBayesClassifier(categorical=[0, 1]).fit(np.column_stack([level, level]), labels)
    scores = model.decision_function([[0, np.nan], [1, 1], [0, 1]])
    assert scores == pytest.approx([logit(3 / 12), 2 * logit(9 / 12), 0])


@pytest.mark.parametrize("kind", ADDITIVE)
def test_missing_values_and_unseen_categories_contribute_nothing(kind):
    values, labels = patients(500)
    values[:, 1] = 2 * labels
    values[labels == 1, 0] = np.where(np.arange(labels.sum()) % 2, np.nan, values[labels == 1, 0])
    model = kind(categorical=[1]).fit(values, labels)
    unknown = [[np.nan, code] for code in (np.nan, -1, 1, 3)]
    assert not model.contributions(unknown).any()
    assert model.decision_function(unknown) == pytest.approx(np.repeat(model.baseline_, 4))


@pytest.mark.parametrize("kind", ADDITIVE)
def test_contributions_recover_the_true_curve(kind):
    model = kind().fit(*patients())
    contributions = model.contributions([[-1, -1], [1, 1]])[..., 0]
    assert contributions[1] - contributions[0] == pytest.approx([4, 0], abs=0.5)


@pytest.mark.parametrize("kind", ADDITIVE)
def test_a_skewed_scale_gives_the_same_model(kind):
    values, labels = patients(500)
    plain, skewed = (
        kind().fit(rows, labels).predict_proba(rows) for rows in (values, np.exp(4 * values))
    )
    np.testing.assert_allclose(plain, skewed, atol=1e-9)


@pytest.mark.parametrize("kind", WEIGHTED)
def test_weights_discount_a_repeated_field_that_misleads_naive_bayes(kind):
    values, labels = patients(fields=1)
    values = np.tile(values, 4)
    weighted, naive = (
        log_loss(
            labels[2000:], model.fit(values[:2000], labels[:2000]).predict_proba(values[2000:])
        )
        for model in (kind(), NaiveBayesClassifier())
    )
    assert weighted < 0.5 < 0.7 < naive


@pytest.mark.parametrize("kind", WEIGHTED)
def test_a_category_for_each_patient_does_not_leak_the_label(kind):
    values, labels = patients(1000)
    values[:, 1] = np.arange(1000)
    model = kind(categorical=[1]).fit(values, labels)
    assert model.weights_[0] == pytest.approx([1, 0], abs=0.3)


def test_dlr_narrows_the_kernel_of_a_field_that_wiggles():
    random = np.random.default_rng(0)
    values = random.normal(size=(4000, 2))
    labels = random.random(4000) < expit(values[:, 0] + 2 * np.sin(12 * values[:, 1]))
    model = DensityLogisticClassifier().fit(values[:3000], labels[:3000])
    assert model.bandwidths_[1] < model.bandwidths_[0] / 3
    assert roc_auc_score(labels[3000:], model.decision_function(values[3000:])) > 0.8


def test_dlr_b_leaves_out_noise():
    model = BinnedDensityLogisticClassifier(l1=10).fit(*patients(fields=20))
    assert list(np.flatnonzero(model.weights_[0])) == [0]
