"""Answers, as a server would, rows that no model, calibration, cutoff or guard has seen."""

from dataclasses import replace

import numpy as np

from labwatt.core.errors import InputError
from labwatt.evaluation.answers import REFUSED, Answers, calls
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.training.findings import HeldOutPredictions
from labwatt.training.folds import deal_folds
from labwatt.training.table.family import parent_of
from labwatt.training.table.procedure import GuardedModels, Procedure
from labwatt.training.table.split import Split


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

    refused = list(refusals)
    if len(np.unique(np.delete(judged.labels, refused))) < 2:
        raise InputError(
            f"{len(refusals):,} of {len(judged.labels):,} held-out specimens are refused, which "
            f"leaves no two classes to compare: {refusals[refused[0]]}"
        )
    for each in answers.values():
        each.called[refused] = REFUSED
    # A model that failed its export checks in any run has no figures, and so is not kept.
    answers = {name: answers[name] for name in outcome.models if name in answers}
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
    """Answers each fold's rows by running the whole procedure on the other folds."""
    rows, trainer = split.training, procedure.trainer
    fold_of_row = deal_folds(rows.labels, split.groups, trainer.folds, trainer.seed)
    answers = {}
    for family in trainer.lineup:
        probabilities, called = np.empty((len(rows), rows.classes)), np.empty(len(rows), int)
        answers[family.name] = Answers(rows.labels, probabilities, called)
    refusals: dict[int, Refusal] = {}
    trains_nothing = all(parent_of(family).imported for family in trainer.lineup)
    doing = "Judging the guards and the cutoff" if trains_nothing else "Nested cross-validation"
    for fold in range(trainer.folds):
        held = fold_of_row == fold
        stage = f"{doing}, fold {fold + 1} of {trainer.folds}"
        outcome = procedure.run(rows.take(~held), split.groups[~held], rows.features[held], stage)
        answers = {name: answers[name] for name in answers if name in outcome.models}
        for name, part in answers.items():
            model = outcome.models[name]
            part.probabilities[held] = model.probabilities
            part.called[held] = calls(model.probabilities, *model.cutoffs)
        guard = TableGuard(outcome.schema)
        checked = guard.check(rows.features[held], split.judged.unit_certain[held])
        row_numbers = np.flatnonzero(held).tolist()
        refusals |= {row_numbers[row]: why for row, why in checked.refusals.items()}
    return answers, refusals
