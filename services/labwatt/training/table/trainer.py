"""Tunes, calibrates, refits and exports the chosen models on one set of rows."""

from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers, Matrix
from labwatt.core.errors import InputError, ModelError
from labwatt.core.progress import Progress
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.roc import auroc
from labwatt.training.calibration import Calibration
from labwatt.training.cutoffs import Cutoffs
from labwatt.training.export.checked import Exported, export
from labwatt.training.fitted import Calibrated, Fitted
from labwatt.training.folds import deal_folds
from labwatt.training.table.even_gaps import with_even_gaps
from labwatt.training.table.family import Family, LabelledRows, Settings, Variant, parent_of
from labwatt.training.table.lineup import Lineup
from labwatt.training.table.options import SearchOptions
from labwatt.training.table.tuning import CrossValidation, Trial


@dataclass(frozen=True)
class Trained:
    """An exported model, with what cross-validation showed about it."""

    family: Family | Variant
    settings: Settings
    calibration: Calibration
    cutoffs: Cutoffs
    exported: Exported
    # Each fold's model, with the rows that it did not see. `validation` has their answers.
    folds: list[tuple[Fitted, LabelledRows]]
    validation: Answers
    # The rows of `validation` on which the calibration and the cutoffs were set.
    calibration_rows: Flags
    # The probabilities that the exported graph gives for the held-out rows.
    probabilities: Floats

    @property
    def validation_auroc(self) -> float:
        """The AUROC over all the validation folds. It is optimistic, since tuning saw them."""
        return auroc(self.validation.truth, self.validation.probabilities).value


@dataclass(frozen=True)
class _Tuned:
    family: Family | Variant
    trial: Trial
    settings: Settings
    refit: Future[Fitted]


@dataclass(frozen=True)
class Trainer:
    """Trains every model of a lineup in the same way, on whichever rows it is given."""

    lineup: Lineup
    search: SearchOptions
    folds: int
    quick: bool
    seed: int
    pool: Executor
    progress: Progress

    def train(
        self, rows: LabelledRows, groups: Integers, held_out: Matrix, stage: str = ""
    ) -> dict[str, Trained]:
        """Returns the models by name, each with its probabilities for the rows in `held_out`.

        A model whose graph fails its checks is left out, with a notice. `stage` replaces the usual
        progress text.
        """
        fold_of_row = deal_folds(rows.labels, groups, self.folds, self.seed)
        validation = CrossValidation(rows, fold_of_row, self.search.sensitivity, self.pool)
        finishing = {}
        for tuned in self._tune(validation, with_even_gaps(rows), stage):
            future = self.pool.submit(self._finish, tuned, validation, rows, held_out)
            finishing[tuned.family.name] = future
        trained = {}
        imported = [family.name for family in self.lineup if parent_of(family).imported]
        for name, future in finishing.items():
            try:
                trained[name] = future.result()
            except ModelError as error:
                if name in imported:
                    raise InputError(
                        f"The model cannot be served, since {error}: import one whose answer "
                        "depends on its specimen alone."
                    ) from None
                self.progress.notice(f"Left out {name}: {error}.")
        return trained

    def _tune(
        self, validation: CrossValidation, rows: LabelledRows, stage: str
    ) -> Iterator[_Tuned]:
        """Tunes one family after another, while the pool refits each on all the rows."""
        parents: dict[Family, _Tuned] = {}
        for done, family in enumerate(self.lineup):
            parent = parent_of(family)
            doing = "Measuring" if parent.imported else "Training"
            self.progress.step(stage or f"{doing} {family.name}", done, len(self.lineup))
            if parent not in parents:
                trial = validation.tune(parent, parent.candidates(rows, self.quick))
                settings = parent.final_settings(trial.settings, self.quick)
                refit = self.pool.submit(parent.fit, rows, settings)
                parents[parent] = _Tuned(parent, trial, settings, refit)
            tuned = parents[parent]
            if isinstance(family, Variant):
                trial = validation.vary(family, tuned.trial)
                refit = self.pool.submit(family.derive, tuned.refit.result(), rows)
                tuned = _Tuned(family, trial, tuned.settings, refit)
            yield tuned

    def _finish(
        self,
        tuned: _Tuned,
        validation: CrossValidation,
        rows: LabelledRows,
        held_out: Matrix,
    ) -> Trained:
        """Calibrates a model and sets its cutoffs on the validation scores, and exports it."""
        scores, labels = np.vstack(tuned.trial.scores), validation.labels
        fitted, family = tuned.refit.result(), parent_of(tuned.family)
        usable = np.concatenate([family.can_score(part.features) for part in validation.held_back])
        if len(np.unique(labels[usable])) < rows.classes:
            raise InputError(
                f"Nearly every specimen of some class has a gap that {family.name} cannot take: "
                "import it together with the step that fills gaps."
            )
        if isinstance(fitted, Calibrated):
            calibration = Calibration(1.0, np.zeros(scores.shape[1]))
        else:
            calibration = Calibration.learn(scores[usable], labels[usable])
        held_back = calibration.probabilities(scores)
        cutoffs = self.search.cutoffs_for(labels[usable], held_back[usable])
        exported, probabilities = export(fitted, calibration, rows.features, held_out)
        return Trained(
            tuned.family,
            tuned.settings,
            calibration,
            cutoffs,
            exported,
            list(zip(tuned.trial.models, validation.held_back, strict=True)),
            Answers.at_cutoff(labels, held_back, *cutoffs),
            usable,
            probabilities,
        )
