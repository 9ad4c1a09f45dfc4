"""Finds fields that give the outcome away, such as a treatment that followed the result."""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Floats, Integers, Matrix
from labwatt.core.errors import InputError
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import fold, split_unit
from labwatt.lab.schema import Schema
from labwatt.training.job import TrainingJob

LEAK_AUROC = 0.999
# A number with no more distinct values than this is also judged as if it were a category.
_FEW_VALUES = 20
_FOLDS = 5
_STRONGEST_SHOWN = 5


def column_strengths(features: Matrix, labels: Integers, schema: Schema) -> dict[str, float]:
    """Returns the AUROC that each field reaches on its own, with the strongest field first."""
    strengths = {}
    for field, column in zip(schema.fields, features.T, strict=True):
        strengths[field.name] = _strength(column, labels, is_category=field.kind == "category")
    return dict(sorted(strengths.items(), key=lambda item: -item[1]))


def check_leaks(strengths: dict[str, float], allowed: Sequence[str], job: TrainingJob) -> None:
    """Raises `InputError` if a field predicts the outcome perfectly and is not in `allowed`.

    No threshold finds every leak, so the user is also asked about the strongest fields.
    """
    known = set(map(_key, strengths))
    for name in allowed:
        if _key(name) not in known:
            raise InputError(f"--allow names {name!r}, which is not a field: check its spelling.")
    excused = set(map(_key, allowed))
    leaks = [
        name for name, area in strengths.items() if area >= LEAK_AUROC and _key(name) not in excused
    ]
    if leaks:
        names = ",".join(leaks)
        raise InputError(
            f"{' and '.join(leaks)} alone would give the outcome away (AUROC "
            f"{strengths[leaks[0]]:.3f}): add --drop {names!r}, or --allow {names!r} if it really "
            "is known before the result."
        )
    strongest = list(strengths.items())[:_STRONGEST_SHOWN]
    listed = ", ".join(f"{name} {area:.3f}" for name, area in strongest)
    job.notice(
        f"Strongest columns, by AUROC alone: {listed}. "
        "Is each known before the result? If not, --drop it.",
        in_report=False,
    )


def _key(name: str) -> str:
    return fold(split_unit(name)[0])


def _strength(column: Floats, labels: Integers, *, is_category: bool) -> float:
    values, levels = np.unique(column, return_inverse=True)
    areas = [0.5]
    if is_category or len(values) <= _FEW_VALUES:
        areas.append(auroc(labels, _class_shares(levels, labels)).value)
    if not is_category:
        # NaN sorts last. Missingness can leak at either end, so gaps are also tried first.
        areas.append(_ordered_strength(levels.astype(float), labels))
        missing = np.isnan(column)
        if missing.any():
            areas.append(_ordered_strength(np.where(missing, -1.0, levels), labels))
    return max(areas)


def _ordered_strength(ranks: Floats, labels: Integers) -> float:
    classes = labels.max() + 1
    if classes == 2:
        return 0.5 + abs(auroc(labels, ranks).value - 0.5)
    # A class may lie between two others, so each is scored by nearness to its own median.
    medians = [np.median(ranks[labels == label]) for label in range(classes)]
    return auroc(labels, -np.abs(ranks[:, None] - medians)).value


def _class_shares(levels: Integers, labels: Integers) -> Floats:
    """Returns, for each row, the class shares among the rows of other folds with its value."""
    fold_of_row = np.argsort(np.lexsort((levels, labels))) % _FOLDS
    counts = np.zeros((_FOLDS, levels.max() + 1, labels.max() + 1))
    np.add.at(counts, (fold_of_row, levels, labels), 1)
    prior = counts.sum((0, 1)) / len(labels)
    others = (counts.sum(axis=0) - counts)[fold_of_row, levels] + prior
    return np.asarray(others / others.sum(axis=1, keepdims=True))
