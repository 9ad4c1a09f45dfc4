"""Learns all that comes from one set of rows: the models, and which specimens to refuse."""

from dataclasses import dataclass, replace

from labwatt.bundle.draft import DEFAULT_MARGIN
from labwatt.core.arrays import Integers, Matrix
from labwatt.core.errors import ModelError
from labwatt.lab.guard.likeness import learn_likeness
from labwatt.lab.schema import Schema
from labwatt.training.schema.bins import with_bins
from labwatt.training.schema.learning import LearnedTable
from labwatt.training.schema.ranges import fit_ranges, without_impossible
from labwatt.training.table.family import LabelledRows, parent_of
from labwatt.training.table.gaps import learn_gaps
from labwatt.training.table.lineup import is_saved
from labwatt.training.table.trainer import Trained, Trainer


@dataclass(frozen=True)
class GuardedModels:
    """The trained models by name, and the schema that holds the limits of their guard."""

    models: dict[str, Trained]
    schema: Schema
    # These explain why some fields are required although training rows sometimes lacked them.
    notices: list[str]


@dataclass(frozen=True)
class Procedure:
    """The whole training procedure.

    Nested cross-validation runs it once for each fold, so that no guard sees the rows that it
    judges.
    """

    learned: LearnedTable
    trainer: Trainer

    def run(
        self, rows: LabelledRows, groups: Integers, held_out: Matrix, stage: str = ""
    ) -> GuardedModels:
        """Trains on `rows`. Each model also scores `held_out`, even rows that would be refused."""
        data, edits, trainer = self.learned.dataset, self.learned.edits, self.trainer
        schema = fit_ranges(data.schema, rows.features)
        rows = replace(rows, features=without_impossible(schema, rows.features))
        models = trainer.train(rows, groups, held_out, stage)

        saved = [model for model in models.values() if is_saved(model.family, trainer.search)]
        if not saved:
            raise ModelError("No model passed its export checks: try others with --only.")
        if not stage:
            trainer.progress.step("Finding which specimens the models can be trusted on")
        # An imported model may have been trained on these very rows, so it does not set the pace.
        trained = [model for model in saved if not parent_of(model.family).imported] or saved
        least_score = max(model.validation_auroc for model in trained) - DEFAULT_MARGIN
        leaders = [model for model in saved if model.validation_auroc >= least_score]
        schema, notices = learn_gaps(schema, edits, leaders, data.target.classes, trainer.pool)
        likeness = learn_likeness(schema, rows.features, rows.labels, groups)
        schema = with_bins(schema.model_copy(update={"likeness": likeness}), rows.features)
        return GuardedModels(models, schema, notices)
