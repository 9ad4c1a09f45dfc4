"""Finds the fields that a specimen must have, although some training rows did not."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from labwatt.evaluation.answers import calls
from labwatt.training.family import Rows
from labwatt.training.table.trainer import Trained

USUALLY_PRESENT = 0.5
MOST_LABELS_CHANGED = 0.05
_ROWS_PER_CLASS_AND_FOLD = 200


def required_columns(models: Sequence[Trained], rows: Rows, pool: Executor) -> list[bool]:
    """By column: training always had it, or usually had it and some model leans on it."""

    def is_required(column: int) -> bool:
        present = float(np.mean(~np.isnan(rows.features[:, column])))
        if present == 1 or present <= USUALLY_PRESENT:
            return present == 1
        return any(_labels_changed(model, column) > MOST_LABELS_CHANGED for model in models)

    return list(pool.map(is_required, range(rows.features.shape[1])))


def _labels_changed(model: Trained, column: int) -> float:
    """The largest share of a class whose label changes when the column is blanked.

    Each fold's model is asked about rows that it never saw: it would remember the others.
    """
    truths, changes = [], []
    for fitted, rows in model.folds:
        present = ~np.isnan(rows.features[:, column])
        by_class = (np.flatnonzero(present & (rows.labels == c)) for c in range(rows.classes))
        sample = np.concatenate([part[:_ROWS_PER_CLASS_AND_FOLD] for part in by_class])
        if len(sample):
            features = np.tile(rows.features[sample], (2, 1))
            features[len(sample) :, column] = np.nan
            called = calls(model.calibration.probabilities(fitted.scores(features)), model.cutoff)
            truths.append(rows.labels[sample])
            changes.append(called[: len(sample)] != called[len(sample) :])
    truth, changed = np.concatenate(truths), np.concatenate(changes)
    return max(float(changed[truth == label].mean()) for label in np.unique(truth))
