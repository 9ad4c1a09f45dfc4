"""FastForest (Yates and Islam, 2021): a random forest that does less work for each tree."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral, Real
from typing import Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy.special import xlogy
from sklearn.utils import check_random_state, check_scalar

from labwatt.core.arrays import Floats, Matrix
from labwatt.learners.base import TableClassifier
from labwatt.learners.random_tree import Rules, Tree, add_votes, grow


class FastForestClassifier(TableClassifier):
    """Unpruned trees split by information gain. Each of the three ideas can be switched off.

    Args:
        n_estimators: The number of trees.
        subsample: The share of rows that a tree draws without replacement (subbagging).
            None draws a full bootstrap sample, as a random forest does.
        sample_splits: Try about log2(n) evenly spaced cuts of a number, not every cut.
        dynamic_subspace: Try more columns at nodes with under an eighth of the tree's rows.
        min_samples_leaf: The fewest rows in a leaf.
        categorical: The columns that hold category codes. A split sets one category apart.
        n_jobs: The number of threads, where -1 uses every core. The forest does not depend on it.
        random_state: Seeds the samples of rows and columns.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        subsample: float | None = 0.5,
        sample_splits: bool = True,
        dynamic_subspace: bool = True,
        min_samples_leaf: int = 1,
        categorical: Sequence[int] = (),
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.sample_splits = sample_splits
        self.dynamic_subspace = dynamic_subspace
        self.min_samples_leaf = min_samples_leaf
        self.categorical = categorical
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grows the trees on several threads, and returns the estimator."""
        self._check_parameters()
        rows, labels = self._read_training(X, y)
        # These copies have one type and layout, so that the kernels are compiled only once.
        columns, classes = np.array(rows.T, order="C"), labels.astype(np.uint32)
        rules = Rules(
            len(self.classes_),
            int(self.min_samples_leaf),
            bool(self.sample_splits),
            bool(self.dynamic_subspace),
        )
        counts = np.arange(len(rows) + 1)
        xlogx = xlogy(counts, counts)

        def grow_tree(seed: int) -> Tree:
            random = np.random.default_rng(seed)
            share, replace = self.subsample or 1, self.subsample is None
            size = max(1, int(share * len(rows)))
            sample = random.choice(len(rows), size, replace=replace).astype(np.uint32)
            tree: Tree = grow(columns, self.is_categorical_, classes, sample, rules, xlogx, random)
            return tree

        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_estimators)
        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as pool:
            self.trees_ = list(pool.map(grow_tree, seeds))
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        rows = np.array(self._read(X), order="C")
        threads = min(effective_n_jobs(self.n_jobs), len(rows))
        with ThreadPoolExecutor(threads) as pool:
            votes = np.vstack(list(pool.map(self._votes, np.array_split(rows, threads))))
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def _votes(self, rows: Matrix) -> Floats:
        votes = np.zeros((len(rows), len(self.classes_)))
        for tree in self.trees_:
            add_votes(tree, self.is_categorical_, rows, votes)
        return votes

    def _check_parameters(self) -> None:
        check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1)
        check_scalar(self.min_samples_leaf, "min_samples_leaf", Integral, min_val=1)
        if self.subsample is not None:
            check_scalar(
                self.subsample, "subsample", Real, min_val=0, max_val=1, include_boundaries="right"
            )
