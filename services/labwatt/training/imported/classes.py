"""Finds the outcome that each of a model's classes stands for."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.core.errors import InputError
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import listed
from labwatt.lab.schema import Target
from labwatt.training.imported.cells import word_of

# In every library, the second of these is the positive class.
_NEGATIVE_AND_POSITIVE = (["0", "1"], ["False", "True"], ["-1", "1"])


def class_shares(
    labels: Sequence[Any], stated: Sequence[str], target: Target, own: Floats, truth: Integers
) -> Floats:
    """Returns the matrix, of zeros and ones, that turns the model's probabilities into the task's.

    Several of the model's classes may add up to one of the task's. `own` has the model's
    probabilities for rows whose outcomes are `truth`. Raises `InputError` if the match is in doubt.
    """
    words = list(stated) or [word_of(label) for label in labels]
    if len(words) != len(labels):
        raise InputError(
            f"The model has {len(labels)} classes, and --classes names {len(words)}: "
            "name the outcome of each, in the model's order."
        )
    indexes = [_class_of(word, target) for word in words]
    is_by_convention = not stated and None in indexes and words in _NEGATIVE_AND_POSITIVE
    if is_by_convention:
        indexes = [0, 1]
    if set(indexes) != set(range(len(target.classes))):
        raise InputError(
            f"The model's classes are {listed(words)}, and the table's outcomes are "
            f"{listed(target.class_of_word)}: give the outcome of each of its classes, in its "
            "order, with --classes A,B."
        )
    shares: Floats = np.eye(len(target.classes))[np.array(indexes)]
    if not stated and len(target.classes) == 2 and len(np.unique(truth)) == 2:
        area = auroc(truth, own @ shares)
        if area.high < 0.5 or (is_by_convention and area.value < 0.5):
            raise InputError(
                f"The model scores {target.classes[1]!r} below {target.classes[0]!r} (AUROC "
                f"{area.value:.2f}), so its classes or columns may be in another order: check "
                "--fields, and give its classes' outcomes in its order with --classes A,B."
            )
    return shares


def _class_of(word: str, target: Target) -> int | None:
    with suppress(InputError):
        return target.class_of(word)
    return None
