"""Deals rows into folds that share each class evenly and never part a group."""

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.core.errors import InputError


def deal_folds(labels: Integers, groups: Integers, count: int, seed: int = 0) -> Integers:
    """Each row's fold. Rows with the same number in `groups` share one."""
    group_of_row = np.unique(groups, return_inverse=True)[1]
    class_sizes = np.bincount(labels)
    rows_by_class = np.zeros((group_of_row.max() + 1, len(class_sizes)), int)
    np.add.at(rows_by_class, (group_of_row, labels), 1)
    shares = rows_by_class / np.maximum(class_sizes, 1)

    # The groups that matter most go first, each to the fold that has least of its classes.
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    held = np.zeros((count, len(class_sizes)))
    fold_of_group = np.empty(len(shares), int)
    for group in shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]:
        fold = fold_of_group[group] = np.argmin(held @ shares[group] + 1e-12 * held.sum(axis=1))
        held[fold] += shares[group]

    if ((held > 0).sum(axis=0) < count - 1).any():
        raise InputError(
            "A class comes from too few patients to cross-validate: add more, or merge classes."
        )
    return np.asarray(fold_of_group[group_of_row])
