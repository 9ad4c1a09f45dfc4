"""What holds for every estimator."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from labwatt.learners.dlr import BinnedDensityLogisticClassifier, DensityLogisticClassifier
from labwatt.learners.fastforest import FastForestClassifier
from labwatt.learners.kitchen_sinks import RandomKitchenSinksClassifier
from labwatt.learners.naive_bayes import NaiveBayesClassifier

ESTIMATORS = [
    FastForestClassifier(10, random_state=0),
    DensityLogisticClassifier(),
    BinnedDensityLogisticClassifier(),
    NaiveBayesClassifier(),
    RandomKitchenSinksClassifier(100),
]


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("classes", [2, 3])
def test_learns_categories_whose_codes_have_no_order(estimator, classes):
    random = np.random.default_rng(0)
    level = random.integers(6, size=600)
    rows = np.column_stack([random.normal(size=600), np.array([0, 1, 2, 3, 500, 9000])[level]])
    labels = level % classes
    estimator.set_params(categorical=[1]).fit(rows[:400], labels[:400])
    assert estimator.score(rows[400:], labels[400:]) > 0.97


def test_learns_a_risk_at_both_extremes_despite_gaps(estimator):
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 2))
    labels = np.abs(rows[:, 0]) > 1
    rows[:1000][random.random((1000, 2)) < 0.1] = np.nan
    estimator.fit(rows[:1000], labels[:1000])
    assert estimator.score(rows[1000:], labels[1000:]) > 0.92


@pytest.mark.filterwarnings("error")
def test_copes_with_empty_and_constant_columns_and_a_class_of_one(estimator):
    rows = np.column_stack([np.arange(60), np.full((60, 2), np.nan), np.ones((60, 2))])
    labels = np.repeat(["well", "ill", "rare"], [30, 29, 1])
    estimator.set_params(categorical=[2, 4]).fit(rows, labels)
    unseen = [[3, 7, 7, 7, 1], [50, 1e30, 0, -1e30, 1], [np.nan] * 5]
    assert list(estimator.predict(unseen)[:2]) == ["well", "ill"]
    assert estimator.predict_proba(unseen).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("categorical", [[2], [-1], ["sex"], [True, False]])
def test_refuses_categorical_columns_that_are_not_column_numbers(estimator, categorical):
    with pytest.raises(ValueError, match="column numbers from 0 to 1"):
        estimator.set_params(categorical=categorical).fit([[0, 1], [1, 0]], [0, 1])


def test_refuses_a_fractional_category(estimator):
    estimator.set_params(categorical=[1]).fit([[0, 1], [1, 0]], [0, 1])
    with pytest.raises(ValueError, match="column 1 must hold whole numbers"):
        estimator.predict([[0, 0.5]])


def test_the_estimators_import_without_the_rest_of_labwatt():
    imports = "; ".join(f"import {type(estimator).__module__}" for estimator in ESTIMATORS)
    program = f"{imports}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    ours = {name for name in loaded if name.startswith("labwatt.")}
    others = {name for name in ours if not name.startswith("labwatt.learners")}
    # The package exports its errors, and the array aliases are only annotations.
    assert others == {"labwatt.core", "labwatt.core.arrays", "labwatt.core.errors"}
