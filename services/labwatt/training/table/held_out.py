"""Answers for rows that no model, calibration, cutoff or guard has seen, as a server would give."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.errors import InputError
from labwatt.evaluation.answers import REFUSED, Answers, calls
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.refusal import Refusal
from labwatt.training.folds import deal_folds
from labwatt.training.table.family import Rows
from labwatt.training.table.procedure import Outcome, Procedure
from labwatt.training.table.split import Split


@dataclass(frozen=True)
class HeldOut:
    """The rows that the figures come from, and what became of them."""

    rows: Rows
    # By model. A refused row has no answer.
    answers: dict[str, Answers]
    refusals: dict[int, Refusal]


def train_and_answer(procedure: Procedure, split: Split) -> tuple[Outcome, HeldOut]:
    """What is to be saved, and the held-out answers of the models that have them."""
    if split.held_out is None:
        rows = split.training
        answers, refusals = _nested_answers(procedure, split)
        outcome = procedure.run(rows, split.groups, rows.features[:0])
    else:
        rows = split.held_out
        outcome = procedure.run(split.training, split.groups, rows.features)
        answers = {
            name: Answers.at_cutoff(rows.labels, model.probabilities, model.cutoff)
            for name, model in outcome.models.items()
        }
        refusals = TableGuard(outcome.schema).check(rows.features, split.unit_certain).refusals
    refusals |= split.unread

    refused = list(refusals)
    if len(np.unique(np.delete(rows.labels, refused))) < 2:
        raise InputError(
            f"{len(refusals):,} of {len(rows):,} held-out specimens are refused, which leaves no "
            f"two classes to compare: {refusals[refused[0]]}"
        )
    for each in answers.values():
        each.called[refused] = REFUSED
    answers = {name: answers[name] for name in outcome.models if name in answers}
    return outcome, HeldOut(rows, answers, refusals)


def _nested_answers(
    procedure: Procedure, split: Split
) -> tuple[dict[str, Answers], dict[int, Refusal]]:
    """Each row is answered by the whole procedure, run on the other folds."""
    rows, folds = split.training, procedure.trainer.search.folds
    fold_of_row = deal_folds(rows.labels, split.groups, folds)
    answers = {
        family.name: Answers(
            rows.labels, np.empty((len(rows), rows.classes)), np.empty(len(rows), int)
        )
        for family in procedure.trainer.lineup
    }
    refusals: dict[int, Refusal] = {}
    for fold in range(folds):
        held = fold_of_row == fold
        stage = f"Nested cross-validation, fold {fold + 1} of {folds}"
        outcome = procedure.run(rows.take(~held), split.groups[~held], rows.features[held], stage)
        answers = {name: answers[name] for name in answers if name in outcome.models}
        for name, part in answers.items():
            model = outcome.models[name]
            part.probabilities[held] = model.probabilities
            part.called[held] = calls(model.probabilities, model.cutoff)
        findings = TableGuard(outcome.schema).check(rows.features[held], split.unit_certain[held])
        row_numbers = np.flatnonzero(held).tolist()
        refusals |= {row_numbers[row]: why for row, why in findings.refusals.items()}
    return answers, refusals
