"""The models to save, with answers for rows that their tuning, calibration and cutoff never saw."""

import numpy as np

from labwatt.evaluation.answers import REFUSED, Answers, calls
from labwatt.evaluation.arrays import Flags
from labwatt.training.folds import deal_folds
from labwatt.training.table.split import Split
from labwatt.training.table.trainer import Trained, Trainer


def train_and_answer(trainer: Trainer, split: Split) -> list[tuple[Trained, Answers]]:
    if split.held_out is None:
        answers = _nested_answers(trainer, split)
        models = trainer.train(split.training, split.groups, split.training.features[:0])
        return [(model, answers[name]) for name, model in models.items() if name in answers]
    models = trainer.train(split.training, split.groups, split.held_out.features)
    truth = split.held_out.labels
    return [(m, Answers.at_cutoff(truth, m.probabilities, m.cutoff)) for m in models.values()]


def refusing(answers: Answers, refused: Flags) -> Answers:
    return Answers(answers.truth, answers.probabilities, np.where(refused, REFUSED, answers.called))


def _nested_answers(trainer: Trainer, split: Split) -> dict[str, Answers]:
    """Each row is answered by the whole procedure, run on the other folds."""
    rows, folds = split.training, trainer.search.folds
    fold_of_row = deal_folds(rows.labels, split.groups, folds)
    answers = {
        family.name: Answers(
            rows.labels, np.empty((len(rows), rows.classes)), np.empty(len(rows), int)
        )
        for family in trainer.lineup
    }
    for fold in range(folds):
        held = fold_of_row == fold
        stage = f"Nested cross-validation, fold {fold + 1} of {folds}"
        models = trainer.train(rows.take(~held), split.groups[~held], rows.features[held], stage)
        answers = {name: answers[name] for name in answers if name in models}
        for name, part in answers.items():
            part.probabilities[held] = models[name].probabilities
            part.called[held] = calls(models[name].probabilities, models[name].cutoff)
    return answers
