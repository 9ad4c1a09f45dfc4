"""Learns which gaps a task's models can be trusted with, from the evidence of held-back rows.

A field may often be missing and still be needed. Without TSH a thyroid model misses nearly every
case, and training does not show it, because the rows without TSH hold next to no case.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import pairwise

import numpy as np
from sklearn.naive_bayes import BernoulliNB

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import listed, quoted
from labwatt.lab.schema import Schema
from labwatt.training.folds import deal_folds
from labwatt.training.schema.schema_file import SchemaEdits
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.held_back import HeldBack
from labwatt.training.table.trainer import Trained

# A field with this much influence is required, unless the rows without it show that it need not be.
_LEADING_INFLUENCE = 0.4
# A specimen may lack more influence than the first of these only as far as training has rows in
# each band between them, on which the models work.
_BANDS = (0.5, 0.7, 0.9)
_LEAST_LIMIT = 1 / 3
# The limit lies this margin above the missing influence of this share of training's rows.
_USUAL_QUANTILE, _MARGIN = 0.99, 0.1
# Where few rows have some gaps, other rows are given them. Gaps past the first band may cost no
# class more than the first share of its answers, and no gaps may clearly cost it the second.
_HARMLESS_LOSS, _HARMFUL_LOSS = 0.1, 0.5
# Fields with less influence than this cannot do such harm, and are not tried.
_SLIGHT_INFLUENCE = 0.02
_COMMON_PATTERNS, _ROWS_OF_A_COMMON_PATTERN = 10, 10
_PATTERN_FOLDS = 3


def learn_gaps(
    schema: Schema,
    edits: SchemaEdits,
    models: Sequence[Trained],
    class_names: Sequence[str],
    pool: Executor,
) -> tuple[Schema, list[str]]:
    """Returns the schema with its required fields and limit on gaps, and notices that say why.

    What the user's schema file states is kept. `models` are those that answer by default, or might.
    """
    required = {field.name: field.missing_rate == 0 for field in schema.fields}
    stated_required, stated_limit = edits.stated_required(), edits.max_missing_influence
    if all((required | stated_required).values()):
        return schema.with_required(required | stated_required), []

    held_back = HeldBack(models, class_names)
    influences, notices = held_back.influences(pool), []
    required |= stated_required
    names = list(required)
    harmful_gaps = []
    for pattern in _patterns_to_judge(held_back.missing):
        columns = sorted(np.flatnonzero(pattern).tolist(), key=lambda column: -influences[column])
        first, is_single = names[columns[0]], len(columns) == 1
        is_stated = first in stated_required if is_single else stated_limit is not None
        is_moot = any(required[names[column]] for column in columns)
        if is_stated or is_moot or influences[pattern].sum() < _SLIGHT_INFLUENCE:
            continue
        lacking_rows = np.asarray(held_back.missing[:, pattern].all(axis=1))
        doubt = held_back.doubt_about(lacking_rows)
        need = _need_for(pattern, held_back, influences) if doubt else ""
        if not need:
            continue
        if is_single:
            required[first], ruling = True, f"{quoted(first)} is required"
        else:
            harmful_gaps.append(tuple(columns))
            ruling = f"One of {listed((names[column] for column in columns), 3)} is required"
        notices.append(
            f"{ruling}: {need}. {lacking_rows.sum():,} training rows have that gap, but {doubt}."
        )

    is_required = np.array(list(required.values()))
    limit = _limit(held_back, influences, is_required) if stated_limit is None else stated_limit
    fields = tuple(
        field.model_copy(update={"required": required[field.name], "influence": influence})
        for field, influence in zip(schema.fields, influences.tolist(), strict=True)
    )
    learned = {"max_missing_influence": limit, "harmful_gaps": tuple(harmful_gaps)}
    return schema.model_copy(update={"fields": fields} | learned), notices


def _patterns_to_judge(missing: Flags) -> Iterator[Flags]:
    """Yields each field that was ever missing, alone, and then the commonest sets of several."""
    columns = np.arange(missing.shape[1])
    for column in columns[missing.any(axis=0)]:
        yield columns == column
    patterns, counts = np.unique(missing[missing.sum(axis=1) > 1], axis=0, return_counts=True)
    for index in np.argsort(-counts, kind="stable")[:_COMMON_PATTERNS]:
        if counts[index] >= _ROWS_OF_A_COMMON_PATTERN:
            yield patterns[index]


def _need_for(pattern: Flags, held_back: HeldBack, influences: Floats) -> str:
    """Says what shows that the models need these fields, or returns an empty string."""
    influence = influences[pattern].sum()
    if pattern.sum() == 1 and influence >= _LEADING_INFLUENCE:
        return f"it is {influence:.0%} of what the models go by"
    loss, class_name = held_back.harm_of(pattern[np.newaxis])
    if loss.low > _HARMFUL_LOSS:
        return f"otherwise {loss.value:.0%} of {quoted(class_name)} are no longer found"
    return ""


def strength_of_gaps(rows: LabelledRows, groups: Integers) -> float:
    """Returns the cross-validated AUROC of a model that sees only which fields are blank.

    It is 0.5 unless its 95% interval is clear of chance.
    """
    missing = np.isnan(rows.features)
    patterns = missing[:, missing.any(axis=0)].astype(np.float32)
    if not patterns.size:
        return 0.5
    fold_of_row = deal_folds(rows.labels, groups, _PATTERN_FOLDS)
    probabilities = np.zeros((len(rows), rows.classes))
    for fold in range(_PATTERN_FOLDS):
        held = fold_of_row == fold
        # With equal priors, rows with the same blanks score alike in every fold.
        model = BernoulliNB(fit_prior=False).fit(patterns[~held], rows.labels[~held])
        probabilities[np.ix_(held, model.classes_)] = model.predict_proba(patterns[held])
    area = auroc(rows.labels, probabilities)
    return area.value if area.low > 0.5 else 0.5


def _limit(held_back: HeldBack, influences: Floats, is_required: Flags) -> float:
    """Returns a little more missing influence than training's rows had, if evidence allows."""
    lacking = held_back.missing @ influences
    is_scored = ~held_back.missing[:, is_required].any(axis=1)
    shown_up_to = _BANDS[0]
    for low, high in pairwise(_BANDS):
        band = is_scored & (lacking > low) & (lacking <= high)
        if band.any() and (
            not held_back.doubt_about(band)
            or held_back.harm_of(held_back.missing[band])[0].value <= _HARMLESS_LOSS
        ):
            shown_up_to = high
    seen = lacking[is_scored & (lacking <= shown_up_to)]
    usual = float(np.quantile(seen, _USUAL_QUANTILE)) if len(seen) else 0.0
    # An optional field may always be the one gap: that is what being optional means.
    greatest_single = float(influences[~is_required].max(initial=0))
    return max(min(usual + _MARGIN, shown_up_to), _LEAST_LIMIT, greatest_single)
