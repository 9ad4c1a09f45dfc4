import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from labwatt.core.errors import InputError
from labwatt.training.folds import deal_folds


def class_counts(labels, folds):
    """A row for each fold, and a column for each class."""
    return np.array([np.bincount(labels[folds == fold], minlength=3) for fold in range(5)])


def test_each_class_is_shared_to_within_one_row():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [203, 41, 7]))
    counts = class_counts(labels, deal_folds(labels, np.arange(len(labels)), 5))
    assert counts.sum() == len(labels)
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_whole_and_folds_are_as_even_as_scikit_learns(seed):
    random = np.random.default_rng(seed)
    groups = 7 * random.integers(0, 80, 400)
    labels = random.choice(3, 400, p=[0.6, 0.3, 0.1])
    folds = deal_folds(labels, groups, 5)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))

    oracle = np.empty(400, int)
    for fold, (_, rows) in enumerate(StratifiedGroupKFold(5).split(labels, labels, groups)):
        oracle[rows] = fold
    ours, theirs = (np.ptp(class_counts(labels, each), axis=0) for each in (folds, oracle))
    assert (ours <= theirs + 2).all()


def test_a_class_from_two_patients_cannot_be_cross_validated():
    groups = np.arange(100) // 10
    with pytest.raises(InputError, match="too few patients"):
        deal_folds((groups < 2).astype(int), groups, 5)
