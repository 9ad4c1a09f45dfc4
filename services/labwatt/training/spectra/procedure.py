"""Learns all that comes from one set of isolates: the guard, the features and the models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Indices, Integers, Matrix
from labwatt.core.errors import InputError
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.spectra.features import FeatureSet
from labwatt.spectra.isolate import CheckedIsolate, IsolateGuard
from labwatt.training.calibration import Calibration
from labwatt.training.folds import deal_folds
from labwatt.training.spectra.cohort import IsolateCohort
from labwatt.training.table.families.lr import LogisticFamily
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.trainer import Trained, Trainer
from labwatt.training.table.tuning import CrossValidation

# Most bins hold only noise, which few isolates cannot tell from signal. So models take the bins
# that vary most, and more of them the more isolates there are.
_FEWEST_COLUMNS, _COLUMNS_PER_ISOLATE = 500, 10


@dataclass(frozen=True)
class SpectraModels:
    """Trained models, with all that turns an isolate into their input."""

    guard: IsolateGuard
    features: FeatureSet
    columns: Indices
    # The validation AUROC of logistic regression on each set of features that was tried.
    auroc_by_features: dict[FeatureSet, float]
    models: dict[str, Trained]
    # What the guard made of each training isolate.
    training: list[CheckedIsolate]
    # The held-out isolates that a server would refuse, by position among them.
    refusals: dict[int, Refusal]


def train_without(
    cohort: IsolateCohort, held: Flags, trainer: Trainer, stage: str = ""
) -> SpectraModels:
    """Trains on the isolates that are not `held`, and then answers those as a server would."""
    trained_on = np.flatnonzero(~held)
    replicates = [cohort.replicates[row] for row in trained_on]
    guard = IsolateGuard.learn(replicates, cohort.labels[trained_on], cohort.groups[trained_on])
    training = list(map(guard.check, replicates))
    sound = [each for each in training if not each.refusal]
    sound_rows = trained_on[[not each.refusal for each in training]]
    labels, groups = cohort.labels[sound_rows], cohort.groups[sound_rows]
    _require_every_class(labels, cohort, training)

    candidates = {}
    for features in [FeatureSet.PEAKS] if guard.limits.takes_peak_lists else FeatureSet:
        matrix = _matrix(sound, features)
        columns = _most_varied(matrix)
        sizes = (0,) * len(columns)
        rows = LabelledRows(matrix[:, columns], labels, len(cohort.target.classes), sizes)
        candidates[features] = rows, columns
    areas = {
        features: _validation_auroc(rows, groups, trainer)
        for features, (rows, _) in candidates.items()
    }
    # Bins come first, and so win a tie.
    chosen = max(areas, key=areas.__getitem__)
    rows, columns = candidates[chosen]

    judged = [guard.check(cohort.replicates[row]) for row in np.flatnonzero(held)]
    models = trainer.train(rows, groups, _matrix(judged, chosen)[:, columns], stage)
    refusals = {row: each.refusal for row, each in enumerate(judged) if each.refusal}
    return SpectraModels(guard, chosen, columns, areas, models, training, refusals)


def _matrix(isolates: Sequence[CheckedIsolate], features: FeatureSet) -> Matrix:
    """Returns a row for each isolate. A refused one's is zeros, and its answer is never used."""
    matrix = np.zeros((len(isolates), len(features.lower_edges_da())), np.float32)
    for row, isolate in enumerate(isolates):
        if not isolate.refusal:
            matrix[row] = isolate.row(features)
    return matrix


def _most_varied(matrix: Matrix) -> Indices:
    """Returns the columns that models take. The choice does not look at the outcomes."""
    spreads = matrix.std(axis=0)
    count = max(_FEWEST_COLUMNS, _COLUMNS_PER_ISOLATE * len(matrix))
    count = max(1, min(count, int(np.count_nonzero(spreads))))
    return np.sort(np.argsort(-spreads, kind="stable")[:count])


def _validation_auroc(rows: LabelledRows, groups: Integers, trainer: Trainer) -> float:
    """Cross-validates one logistic regression, on the folds that tuning will use."""
    folds = deal_folds(rows.labels, groups, trainer.folds, trainer.seed)
    validation, family = CrossValidation(rows, folds, None, trainer.pool), LogisticFamily()
    scores = np.vstack(validation.tune(family, family.candidates(rows, quick=True)).scores)
    probabilities = Calibration(1.0, np.zeros(scores.shape[1])).probabilities(scores)
    return auroc(validation.labels, probabilities).value


def _require_every_class(
    labels: Integers, cohort: IsolateCohort, training: Sequence[CheckedIsolate]
) -> None:
    for label, name in enumerate(cohort.target.classes):
        if label not in labels:
            reason = next((each.refusal for each in training if each.refusal), "")
            raise InputError(f"No isolate of {quoted(name)} is left to train on. {reason}")
