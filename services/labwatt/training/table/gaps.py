"""Learns which gaps a task's models can be trusted with, from the evidence of held-back rows.

A field may often be missing and still be needed. Without TSH a thyroid model misses nearly every
case, and training does not show it, because the rows without TSH hold next to no case.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from sklearn.naive_bayes import BernoulliNB

from labwatt.evaluation.answers import calls
from labwatt.evaluation.arrays import Flags, Floats, Integers
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import quoted
from labwatt.lab.schema import Schema
from labwatt.lab.schema_file import SchemaEdits
from labwatt.training.family import Fitted, Rows
from labwatt.training.folds import deal_folds
from labwatt.training.table.trainer import Trained

# A field with this much influence is required, unless the rows without it show that it need not be.
_LEADING_INFLUENCE = 0.4
# Missing influence past the first of these is allowed only as far as a band has evidence.
_BANDS = (0.5, 0.7, 0.9)
_LEAST_LIMIT = 1 / 3
_USUAL_QUANTILE, _MARGIN = 0.99, 0.1
# Evidence is this many rows of each class, on which the AUROC is good and near that of all rows.
_FEWEST_ROWS_PER_CLASS = 10
_GOOD_AUROC, _MOST_AUROC_LOST = 0.7, 0.15
# A model that is no better than good on all rows only has to stay this near.
_NO_REAL_LOSS = 0.05
_MOST_SENSITIVITY_LOST = 0.1
_ROWS_PER_CLASS_AND_FOLD = 200
_PATTERN_FOLDS = 3


@dataclass(frozen=True)
class _HeldBack:
    """The rows of cross-validation in the order of its answers, and the leading models."""

    missing: NDArray[np.bool_]
    labels: Integers
    class_names: Sequence[str]
    models: Sequence[Trained]

    def doubt_about(self, chosen: Flags) -> str:
        """Why these rows do not show that the models work on their like. Empty if they do."""
        counts = np.bincount(self.labels[chosen], minlength=len(self.class_names))
        if counts.min() < _FEWEST_ROWS_PER_CLASS:
            rarest = quoted(self.class_names[int(counts.argmin())])
            return f"the {counts.min()} that are {rarest} are too few to show that a model works"
        for model in self.models:
            probabilities = model.validation.probabilities
            whole = auroc(self.labels, probabilities).value
            part = auroc(self.labels[chosen], probabilities[chosen])
            least = max(whole - _MOST_AUROC_LOST, min(_GOOD_AUROC, whole - _NO_REAL_LOSS))
            if part.value < least or part.low <= 0.5:
                return f"on them AUROC is {part.value:.2f}, against {whole:.2f} on all rows"
        return ""

    def survive_gaps_of(self, chosen: Flags) -> bool:
        """Whether every class is still found when its rows are given the gaps of these rows."""
        if not chosen.any():
            return False
        patterns, random = self.missing[chosen], np.random.default_rng(0)
        for model in self.models:
            called = []
            for fitted, rows in model.folds:
                blanks = patterns[random.integers(len(patterns), size=len(rows))]
                scores = fitted.scores(np.where(blanks, np.float32("nan"), rows.features))
                called.append(calls(model.calibration.probabilities(scores), model.cutoff))
            loss = self._found(model.validation.called) - self._found(np.concatenate(called))
            if loss.max() > _MOST_SENSITIVITY_LOST:
                return False
        return True

    def _found(self, called: Integers) -> Floats:
        """The share of each class that is answered rightly."""
        return np.bincount(self.labels, called == self.labels) / np.bincount(self.labels)


def learn_gaps(
    schema: Schema,
    edits: SchemaEdits,
    models: Sequence[Trained],
    class_names: Sequence[str],
    pool: Executor,
) -> tuple[Schema, list[str]]:
    """The schema with its required fields, influences and limit, and notices that explain them.

    What the user's schema file states is kept. `models` are those that answer by default, or might.
    """
    required = {field.name: field.missing_rate == 0 for field in schema.fields}
    stated_required, stated_limit = edits.stated_required(), edits.max_missing_influence
    if all((required | stated_required).values()):
        return schema.with_required(required | stated_required), []

    missing = np.vstack([np.isnan(rows.features) for _, rows in models[0].folds])
    held_back = _HeldBack(missing, models[0].validation.truth, class_names, models)
    influences = np.mean([_influences(model, pool) for model in models], axis=0)
    notices = []
    for column, field in enumerate(schema.fields):
        is_undecided = not required[field.name] and field.name not in stated_required
        is_leading = influences[column] >= _LEADING_INFLUENCE
        if is_undecided and is_leading and (doubt := held_back.doubt_about(missing[:, column])):
            required[field.name] = True
            notices.append(
                f"{quoted(field.name)} is required, since it is {influences[column]:.0%} of what "
                f"the models go by. {missing[:, column].sum():,} training rows lack it, "
                f"but {doubt}."
            )
    required |= stated_required

    is_required = np.array(list(required.values()))
    limit = _limit(held_back, influences, is_required) if stated_limit is None else stated_limit
    fields = tuple(
        field.model_copy(update={"required": required[field.name], "influence": influence})
        for field, influence in zip(schema.fields, influences.tolist(), strict=True)
    )
    return schema.model_copy(update={"fields": fields, "max_missing_influence": limit}), notices


def strength_of_gaps(rows: Rows, groups: Integers) -> float:
    """The cross-validated AUROC of a model that sees only which fields are blank.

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
        # Equal priors, so that rows with the same blanks score alike in every fold.
        model = BernoulliNB(fit_prior=False).fit(patterns[~held], rows.labels[~held])
        probabilities[np.ix_(held, model.classes_)] = model.predict_proba(patterns[held])
    area = auroc(rows.labels, probabilities)
    return area.value if area.low > 0.5 else 0.5


def _limit(held_back: _HeldBack, influences: Floats, is_required: Flags) -> float:
    """A little more missing influence than training's rows had, as far as there is evidence."""
    lacking = held_back.missing @ influences
    is_scored = ~held_back.missing[:, is_required].any(axis=1)
    shown_up_to = _BANDS[0]
    for low, high in pairwise(_BANDS):
        band = is_scored & (lacking > low) & (lacking <= high)
        if not held_back.doubt_about(band) or held_back.survive_gaps_of(band):
            shown_up_to = high
    seen = lacking[is_scored & (lacking <= shown_up_to)]
    usual = float(np.quantile(seen, _USUAL_QUANTILE)) if len(seen) else 0.0
    # An optional field may always be the one gap: that is what being optional means.
    greatest_single = float(influences[~is_required].max(initial=0))
    return max(min(usual + _MARGIN, shown_up_to), _LEAST_LIMIT, greatest_single)


def _influences(model: Trained, pool: Executor) -> Floats:
    """How far each field moves the scores when it is another row's, as shares that sum to 1.

    Each fold's model is asked about rows that it never saw, and every class counts equally.
    """
    samples = [_Sample.of(fitted, rows) for fitted, rows in model.folds]

    def influence(column: int) -> float:
        return sum(sample.change_with_shuffled(column) for sample in samples)

    changes = np.array(list(pool.map(influence, range(samples[0].features.shape[1]))))
    return changes / changes.sum() if changes.any() else np.full(len(changes), 1 / len(changes))


@dataclass(frozen=True)
class _Sample:
    """Some of a fold's held-back rows, with weights that make the classes count equally."""

    fitted: Fitted
    features: NDArray[np.float32]
    weights: Floats
    scores: Floats
    # For each row, another from which it borrows a value.
    donors: Integers

    @classmethod
    def of(cls, fitted: Fitted, rows: Rows) -> "_Sample":
        random, chosen = np.random.default_rng(0), []
        for label in range(rows.classes):
            members = random.permutation(np.flatnonzero(rows.labels == label))
            chosen.append(members[:_ROWS_PER_CLASS_AND_FOLD])
        sample = rows.take(np.concatenate(chosen))
        weights = 1 / np.bincount(sample.labels)[sample.labels]
        donors = random.choice(len(sample), len(sample), p=weights / weights.sum())
        return cls(fitted, sample.features, weights, fitted.scores(sample.features), donors)

    def change_with_shuffled(self, column: int) -> float:
        features = self.features.copy()
        features[:, column] = features[self.donors, column]
        return float(self.weights @ np.abs(self.fitted.scores(features) - self.scores).sum(axis=1))
