"""Stratified group k-fold: each class is spread evenly over the folds, and no group is split."""

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.core.errors import InputError


def deal_folds(labels: Integers, groups: Integers, count: int, seed: int = 0) -> Integers:
    """Returns each row's fold, from 0 to `count` - 1. Rows with one number in `groups` share one.

    Raises `InputError` if a class comes from too few groups to be spread over the folds.
    """
    group_of_row = np.unique(groups, return_inverse=True)[1]
    class_sizes = np.bincount(labels)
    rows_by_class = np.zeros((group_of_row.max() + 1, len(class_sizes)), int)
    np.add.at(rows_by_class, (group_of_row, labels), 1)
    shares = rows_by_class / np.maximum(class_sizes, 1)

    # The groups with the greatest share of a class are dealt first. Each goes to the fold that so
    # far has least of its classes.
    shuffled = np.random.default_rng(seed).permutation(len(shares))
    held = np.zeros((count, len(class_sizes)))
    fold_of_group = np.empty(len(shares), int)
    largest_first = shuffled[np.argsort(-shares[shuffled].max(axis=1), kind="stable")]
    for group in largest_first:
        tie_break = 1e-12 * held.sum(axis=1)
        fold = np.argmin(held @ shares[group] + tie_break)
        fold_of_group[group] = fold
        held[fold] += shares[group]

    if ((held > 0).sum(axis=0) < count - 1).any():
        raise InputError(
            "A class comes from too few patients to cross-validate: add more, or merge classes."
        )
    return np.asarray(fold_of_group[group_of_row])
