"""Finds columns that give the outcome away."""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.core.errors import InputError
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import fold, split_unit
from labwatt.lab.schema import Schema
from labwatt.training.family import Rows

LEAK_AUROC = 0.999
_FEW_VALUES = 20
_FOLDS = 5


def column_strengths(rows: Rows, schema: Schema) -> dict[str, float]:
    """Each field's AUROC on its own, the strongest first."""
    strengths = {
        field.name: _strength(column, rows, is_category=field.kind == "category")
        for field, column in zip(schema.fields, rows.features.T, strict=True)
    }
    return dict(sorted(strengths.items(), key=lambda item: -item[1]))


def refuse_leaks(strengths: dict[str, float], allowed: Sequence[str]) -> None:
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


def _key(name: str) -> str:
    return fold(split_unit(name)[0])


def _strength(column: Floats, rows: Rows, *, is_category: bool) -> float:
    values, levels = np.unique(column, return_inverse=True)
    areas = [0.5]
    if is_category or len(values) <= _FEW_VALUES:
        areas.append(auroc(rows.labels, _class_shares(levels, rows)).value)
    if not is_category:
        # A gap can leak as well as a value, so it is ranked last and then first.
        gaps = np.isnan(column)
        for ranks in [levels, np.where(gaps, -1, levels)] if gaps.any() else [levels]:
            areas.append(_ordered_strength(ranks.astype(float), rows))
    return max(areas)


def _ordered_strength(ranks: Floats, rows: Rows) -> float:
    if rows.classes == 2:
        return 0.5 + abs(auroc(rows.labels, ranks).value - 0.5)
    # A class may lie between two others, so each is scored by nearness to its own median.
    medians = [np.median(ranks[rows.labels == label]) for label in range(rows.classes)]
    return auroc(rows.labels, -np.abs(ranks[:, None] - medians)).value


def _class_shares(levels: Integers, rows: Rows) -> Floats:
    """For each row, the classes of rows in other folds that have its value."""
    fold_of_row = np.argsort(np.lexsort((levels, rows.labels))) % _FOLDS
    counts = np.zeros((_FOLDS, levels.max() + 1, rows.classes))
    np.add.at(counts, (fold_of_row, levels, rows.labels), 1)
    others = (counts.sum(axis=0) - counts)[fold_of_row, levels] + counts.sum((0, 1)) / len(rows)
    return np.asarray(others / others.sum(axis=1, keepdims=True))
