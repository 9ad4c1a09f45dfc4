"""Answers, as a server would, rows that no model, calibration, cutoff or guard has seen."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.evaluation.answers import REFUSED, Answers, calls
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.training.findings import HeldOutPredictions
from labwatt.training.folds import deal_folds
from labwatt.training.table.family import parent_of
from labwatt.training.table.procedure import GuardedModels, Procedure
from labwatt.training.table.split import Split
from labwatt.training.table.trainer import Trained, Trainer

# In cross-validation, each of two rows trains the model that scores the other, so a chance likeness
# between them counts twice. That doubles AUROC's variance where there is little to learn.
_NESTED_DESIGN_EFFECT = 2.0


def train_and_answer(
    procedure: Procedure, split: Split
) -> tuple[GuardedModels, HeldOutPredictions]:
    """Returns the models to save, and their answers for the rows that the figures come from."""
    judged = split.judged
    if split.is_nested:
        answers, refusals = _nested_answers(procedure, split)
        outcome = procedure.run(split.training, split.groups, judged.features[:0])
    else:
        outcome = procedure.run(split.training, split.groups, judged.features)
        answers = {
            name: Answers.at_cutoff(judged.labels, model.probabilities, *model.cutoffs)
            for name, model in outcome.models.items()
        }
        refusals = TableGuard(outcome.schema).check(judged.features, judged.unit_certain).refusals
    refusals |= judged.unread
    needed = {name for each in procedure.trainer.lineup for name in parent_of(each).needed_fields}
    for row, refusal in refusals.items():
        if refusal.code == RefusalCode.MISSING_REQUIRED and refusal.field in needed:
            refusals[row] = replace(refusal, schema_line="")

    answers = with_refusals(answers, refusals, outcome.models)
    return outcome, HeldOutPredictions(
        judged.ids,
        judged.labels,
        judged.target.classes,
        answers,
        refusals,
        split.judged_patients,
        judged.details,
        judged.lines,
    )


def _nested_answers(
    procedure: Procedure, split: Split
) -> tuple[dict[str, Answers], dict[int, Refusal]]:
    rows = split.training

    def run_without(held: Flags, stage: str) -> tuple[dict[str, Trained], dict[int, Refusal]]:
        outcome = procedure.run(rows.take(~held), split.groups[~held], rows.features[held], stage)
        guard = TableGuard(outcome.schema)
        checked = guard.check(rows.features[held], split.judged.unit_certain[held])
        return outcome.models, checked.refusals

    return nested_answers(procedure.trainer, rows.labels, split.groups, run_without)


def nested_answers(
    trainer: Trainer,
    labels: Integers,
    groups: Integers,
    run_without: Callable[[Flags, str], tuple[dict[str, Trained], dict[int, Refusal]]],
) -> tuple[dict[str, Answers], dict[int, Refusal]]:
    """Answers each fold's rows by running a whole training procedure on the other folds.

    `run_without` is given the fold's rows and a text for the progress display. It returns the
    models, which have scored those rows, and the refusals by position among them.
    """
    fold_of_row = deal_folds(labels, groups, trainer.folds, trainer.seed)
    answers = {}
    for family in trainer.lineup:
        probabilities = np.empty((len(labels), labels.max() + 1))
        called = np.empty(len(labels), int)
        effect = 1.0 if parent_of(family).imported else _NESTED_DESIGN_EFFECT
        answers[family.name] = Answers(labels, probabilities, called, auroc_design_effect=effect)
    refusals: dict[int, Refusal] = {}
    trains_nothing = all(parent_of(family).imported for family in trainer.lineup)
    doing = "Judging the guards and the cutoff" if trains_nothing else "Nested cross-validation"
    for fold in range(trainer.folds):
        held = fold_of_row == fold
        models, refused = run_without(held, f"{doing}, fold {fold + 1} of {trainer.folds}")
        answers = {name: answers[name] for name in answers if name in models}
        for name, part in answers.items():
            model = models[name]
            part.probabilities[held] = model.probabilities
            part.called[held] = calls(model.probabilities, *model.cutoffs)
        row_numbers = np.flatnonzero(held).tolist()
        refusals |= {row_numbers[row]: why for row, why in refused.items()}
    return answers, refusals


def with_refusals(
    answers: Mapping[str, Answers], refusals: Mapping[int, Refusal], final: Iterable[str]
) -> dict[str, Answers]:
    """Marks the refused rows in each model's answers, and returns those of the `final` models.

    Raises `InputError` if too few rows are left to give any figure.
    """
    refused = list(refusals)
    for each in answers.values():
        if len(np.unique(np.delete(each.truth, refused))) < 2:
            raise InputError(
                f"{len(refusals):,} of {len(each.truth):,} held-out specimens are refused, which "
                f"leaves no two classes to compare: {refusals[refused[0]]}"
            )
        each.called[refused] = REFUSED
    # A model that failed its export checks in any run has no figures, and so is not kept.
    return {name: answers[name] for name in final if name in answers}
