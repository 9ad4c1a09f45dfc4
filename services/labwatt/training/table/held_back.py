"""Tests a task's leading models on missing values, using cross-validation's held-back rows."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.answers import INDETERMINATE, calls
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import quoted
from labwatt.training.fitted import Fitted
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.trainer import Trained

# Some rows count as evidence if they include this many of each class, and if the AUROC on them is
# good and near that on all rows.
_FEWEST_ROWS_PER_CLASS = 10
_GOOD_AUROC, _MOST_AUROC_LOST = 0.7, 0.15
# A model whose AUROC on all rows is barely good only has to stay within this of it.
_NO_REAL_LOSS = 0.05
# Rows may be ranked well and still fall on the wrong side of the cutoff.
_MOST_SENSITIVITY_LOST = 0.4
_ROWS_PER_CLASS_AND_FOLD = 200


@dataclass(frozen=True)
class _Sample:
    """A sample of one fold's held-back rows, with the model that never saw them."""

    model: Trained
    fitted: Fitted
    rows: LabelledRows
    scores: Floats
    # These weights make the classes count equally.
    weights: Floats
    # For each row, this names another row whose value it takes when a column is shuffled.
    donors: Integers

    @classmethod
    def of(cls, model: Trained, fitted: Fitted, rows: LabelledRows) -> "_Sample":
        random, chosen = np.random.default_rng(0), []
        for label in range(rows.classes):
            members = random.permutation(np.flatnonzero(rows.labels == label))
            chosen.append(members[:_ROWS_PER_CLASS_AND_FOLD])
        sample = rows.take(np.concatenate(chosen))
        weights = 1 / np.bincount(sample.labels)[sample.labels]
        donors = random.choice(len(sample), len(sample), p=weights / weights.sum())
        return cls(model, fitted, sample, fitted.scores(sample.features), weights, donors)

    def change_with_shuffled(self, column: int) -> float:
        """Returns how far the scores move when each row takes its donor's value in a column."""
        features = self.rows.features.copy()
        features[:, column] = features[self.donors, column]
        return float(self.weights @ np.abs(self.fitted.scores(features) - self.scores).sum(axis=1))

    def answers_lost_with(self, patterns: NDArray[np.bool_]) -> Integers:
        """Blanks each row by a random pattern, and returns the right answers lost per class."""
        blanks = patterns[np.random.default_rng(0).integers(len(patterns), size=len(self.rows))]
        scores = self.fitted.scores(np.where(blanks, np.float32("nan"), self.rows.features))
        return self._right_answers(self.scores) - self._right_answers(scores)

    def _right_answers(self, scores: Floats) -> Integers:
        called = calls(self.model.calibration.probabilities(scores), *self.model.cutoffs)
        labels = self.rows.labels
        return np.bincount(labels[_is_not_wrong(called, labels)], minlength=self.rows.classes)


def _is_not_wrong(called: Integers, labels: Integers) -> Flags:
    """A gap that only moves a specimen into the grey zone misleads nobody, so it is no harm."""
    return np.asarray((called == labels) | (called == INDETERMINATE))


class HeldBack:
    """Answers questions about missing values from the rows that each fold held back.

    `models` are those that answer by default, or might. They must share their folds.
    """

    def __init__(self, models: Sequence[Trained], class_names: Sequence[str]) -> None:
        self._models = models
        self._class_names = class_names
        self._labels = models[0].validation.truth
        # The rows are in the same order as each model's validation answers.
        self.missing = np.vstack([np.isnan(rows.features) for _, rows in models[0].folds])
        self._samples: list[list[_Sample]] = []
        for model in models:
            self._samples.append([_Sample.of(model, *fold) for fold in model.folds])

    def influences(self, pool: Executor) -> Floats:
        """Returns each field's permutation importance, as shares that add up to 1."""
        columns, shares = self.missing.shape[1], []
        for samples in self._samples:
            changes = np.zeros(columns)
            for sample in samples:
                changes += list(pool.map(sample.change_with_shuffled, range(columns)))
            shares.append(changes / changes.sum() if changes.any() else changes + 1 / columns)
        return np.asarray(np.mean(shares, axis=0))

    def doubt_about(self, chosen: Flags) -> str:
        """Returns why the chosen rows fail to show that the models work on rows like them.

        The reason is a clause for a notice. It is empty if the rows do show that.
        """
        labels = self._labels
        counts = np.bincount(labels[chosen], minlength=len(self._class_names))
        # Half of a very small class is all the evidence that it can give.
        too_few = counts < np.minimum(_FEWEST_ROWS_PER_CLASS, np.bincount(labels) / 2)
        if too_few.any():
            label = int(too_few.argmax())
            name = quoted(self._class_names[label])
            return f"the {counts[label]} that are {name} are too few to show that a model works"
        for model in self._models:
            probabilities = model.validation.probabilities
            whole = auroc(labels, probabilities).value
            part = auroc(labels[chosen], probabilities[chosen])
            least = max(whole - _MOST_AUROC_LOST, min(_GOOD_AUROC, whole - _NO_REAL_LOSS))
            if part.value < least:
                return f"on them AUROC is {part.value:.2f}, against {whole:.2f} on all rows"
            if part.low <= 0.5:
                return f"on them AUROC is {part.value:.2f}, which chance may explain in so few"
            is_right = _is_not_wrong(model.validation.called, labels)
            for label, name in enumerate(self._class_names):
                found = wilson(int(is_right[chosen & (labels == label)].sum()), int(counts[label]))
                if found.high < is_right[labels == label].mean() - _MOST_SENSITIVITY_LOST:
                    return f"only {found.value:.0%} of those that are {quoted(name)} are found"
        return ""

    def harm_of(self, patterns: NDArray[np.bool_]) -> tuple[Figure, str]:
        """Blanks rows of every class by these patterns, and finds the class that suffers most.

        Returns the share of that class that is no longer answered rightly, and the class's name.
        """
        losses = []
        for samples in self._samples:
            lost = np.sum([sample.answers_lost_with(patterns) for sample in samples], axis=0)
            sizes = np.bincount(np.concatenate([sample.rows.labels for sample in samples]))
            for count, size, name in zip(lost, sizes, self._class_names, strict=True):
                losses.append((wilson(max(int(count), 0), int(size)), name))
        return max(losses, key=lambda loss: loss[0].low)
