"""Chooses a family's settings by cross-validation."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy.special import log_softmax

from labwatt.core.arrays import Floats, Integers
from labwatt.evaluation.cutoffs import specificity_at
from labwatt.evaluation.roc import auroc
from labwatt.training.fitted import Fitted
from labwatt.training.table.even_gaps import with_even_gaps
from labwatt.training.table.family import Family, LabelledRows, Settings, Variant

# Every candidate runs this many folds, and only the leading third run the rest.
OPENING_FOLDS = 2
LEAST_FINALISTS = 2


@dataclass
class Trial:
    """One choice of settings, with its model and its validation scores for each fold so far."""

    settings: Settings
    models: list[Fitted] = field(default_factory=list)
    scores: list[Floats] = field(default_factory=list)


class CrossValidation:
    """A division of the training rows into folds, on which every family is tuned."""

    def __init__(
        self, rows: LabelledRows, fold_of_row: Integers, sensitivity: float | None, pool: Executor
    ) -> None:
        """Trials are ranked by their specificity at `sensitivity`, or without one by AUROC."""
        folds = np.unique(fold_of_row)
        self._fitting = [with_even_gaps(rows.take(fold_of_row != fold)) for fold in folds]
        self.held_back = [rows.take(fold_of_row == fold) for fold in folds]
        # These are in the same order as a trial's scores.
        self.labels = np.concatenate([part.labels for part in self.held_back])
        self._sensitivity = sensitivity
        self._pool = pool

    def tune(self, family: Family, candidates: list[Settings]) -> Trial:
        """Returns the best trial. Only candidates that lead after the first folds run the rest."""
        # Each candidate is fitted once a fold, and gives a trial for each of its stages.
        trials: list[list[Trial]] = [[] for _ in candidates]

        def run(entrants: list[int], folds: range) -> None:
            jobs = list(product(entrants, folds))
            results = self._pool.map(
                lambda job: self._try(family, candidates[job[0]], job[1]), jobs
            )
            for (entrant, _), stages in zip(jobs, results, strict=True):
                if not trials[entrant]:
                    trials[entrant] = [Trial(stage.settings) for stage in stages]
                for trial, stage in zip(trials[entrant], stages, strict=True):
                    trial.models += stage.models
                    trial.scores += stage.scores

        def merit(trial: Trial) -> float:
            return self._merit(trial) - family.handicap(trial.settings)

        entrants = list(range(len(candidates)))
        run(entrants, range(OPENING_FOLDS))
        entrants.sort(key=lambda entrant: -max(map(merit, trials[entrant])))
        finalists = sorted(entrants[: max(LEAST_FINALISTS, math.ceil(len(entrants) / 3))])
        run(finalists, range(OPENING_FOLDS, len(self._fitting)))
        return max((trial for entrant in finalists for trial in trials[entrant]), key=merit)

    def vary(self, variant: Variant, parent: Trial) -> Trial:
        """Returns a variant's trial, by deriving it from the parent's model in each fold."""
        models = list(self._pool.map(variant.derive, parent.models, self._fitting))
        scores = []
        for model, part in zip(models, self.held_back, strict=True):
            scores.append(model.scores(part.features))
        return Trial(parent.settings, models, scores)

    def _try(self, family: Family, settings: Settings, fold: int) -> list[Trial]:
        stages = family.stages(family.fit(self._fitting[fold], settings), settings)
        features = self.held_back[fold].features
        return [Trial(stage, [model], [model.scores(features)]) for stage, model in stages]

    def _merit(self, trial: Trial) -> float:
        scores = np.vstack(trial.scores)
        labels = self.labels[: len(scores)]
        if scores.shape[1] > 1:
            return auroc(labels, log_softmax(scores, axis=1)).value
        if self._sensitivity is None:
            return auroc(labels, scores[:, 0]).value
        return specificity_at(labels == 1, scores[:, 0], self._sensitivity)
