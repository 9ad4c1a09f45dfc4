"""Trains a table task, from its labelled rows to evaluated models."""

from collections.abc import Sequence

import numpy as np

from labwatt.bundle.draft import floor_of
from labwatt.bundle.fingerprint import Fingerprint, hash_of
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError
from labwatt.files.dataset import Dataset
from labwatt.training.job import TrainingJob
from labwatt.training.leaks import check_leaks, column_strengths
from labwatt.training.schema.learning import LearnedTable
from labwatt.training.schema.schema_file import SCHEMA_FILE, dump_schema
from labwatt.training.table.comparison import fold_count, results_of, trainer_for
from labwatt.training.table.family import Family
from labwatt.training.table.findings import TableFindings
from labwatt.training.table.gaps import strength_of_gaps
from labwatt.training.table.held_out import train_and_answer
from labwatt.training.table.lineup import Lineup, choose_lineup
from labwatt.training.table.options import EvaluationOptions, SearchOptions
from labwatt.training.table.procedure import Procedure
from labwatt.training.table.split import Split, every_row_judged, split_rows
from labwatt.training.table.standing import caveats, with_fair_standing

# The user is told if the pattern of blanks predicts the outcome this well by itself.
_NOTABLE_GAPS_AUROC = 0.7


def train_table(
    job: TrainingJob,
    learned: LearnedTable,
    test: Dataset | None,
    allowed: Sequence[str],
    evaluation: EvaluationOptions,
    search: SearchOptions,
    imported: Family | None = None,
) -> TableFindings:
    """Splits the rows, trains the models, and measures them on rows that they have not seen.

    `allowed` names the fields that may be used although they predict the outcome perfectly.
    A user's `imported` model is measured beside the others.
    """
    data = learned.dataset
    _begin(job, data, evaluation, search)
    for notice in test.notices if test else ():
        job.notice(f"In the test set: {notice}")
    split = split_rows(data, test, evaluation, fold_count(job), job, job.options.seed)
    lineup = choose_lineup(search, split.training, job, imported)
    strengths = column_strengths(split.training.features, split.training.labels, data.schema)
    check_leaks(strengths, allowed, job)
    _check_gaps(split, job)
    return _findings(job, learned, split, lineup, strengths, evaluation, search)


def judge_imported(
    job: TrainingJob,
    learned: LearnedTable,
    imported: Family,
    evaluation: EvaluationOptions,
    search: SearchOptions,
) -> TableFindings:
    """Learns the guard and the cutoff for a user's model alone, and measures it on every row."""
    data = learned.dataset
    _begin(job, data, evaluation, search)
    split = every_row_judged(data, fold_count(job), job)
    strengths = column_strengths(split.training.features, split.training.labels, data.schema)
    return _findings(job, learned, split, [imported], strengths, evaluation, search)


def _begin(
    job: TrainingJob, data: Dataset, evaluation: EvaluationOptions, search: SearchOptions
) -> None:
    """Checks that the options suit the table, and passes on what reading it found."""
    search.check_classes(len(data.target.classes))
    if len(data.target.classes) > 2 and evaluation.prevalence:
        raise InputError(
            "--prevalence needs two classes: name the positive ones with --positive A,B."
        )
    for notice in data.notices:
        job.notice(notice)


def _findings(
    job: TrainingJob,
    learned: LearnedTable,
    split: Split,
    lineup: Lineup,
    strengths: dict[str, float],
    evaluation: EvaluationOptions,
    search: SearchOptions,
) -> TableFindings:
    data = learned.dataset
    with trainer_for(job, lineup, search) as trainer:
        outcome, held_out = train_and_answer(Procedure(learned, trainer), split)
    for notice in outcome.notices:
        job.notice(notice)

    results = results_of(outcome.models, held_out, search, evaluation.prevalence)
    results = with_fair_standing(results, has_test_file=evaluation.test is not None)
    models = [result.model for result in results if result.saved]
    return TableFindings(
        spec=TableSpec(
            inputs=outcome.schema, target=data.target, trained_on=_fingerprint(data, split)
        ),
        models=models,
        unsaved_models=[result.model for result in results if not result.saved],
        floor=floor_of(model.card for model in models),
        evaluation=" ".join([split.description, *caveats(results)]),
        attachments={SCHEMA_FILE: dump_schema(outcome.schema, learned.edits)},
        held_out=held_out,
        results=results,
        training_features=split.training.features,
        strengths=strengths,
        held_out_with_gaps=np.asarray(np.isnan(split.judged.features).any(axis=1)),
        training_sizes=np.bincount(split.training.labels).tolist(),
        training_period=data.details.period(),
        left_out=[note for note in learned.columns if note.made == "left out"],
        cutoff_options=search,
        prevalence=evaluation.prevalence,
    )


def _check_gaps(split: Split, job: TrainingJob) -> None:
    area = strength_of_gaps(split.training, split.groups)
    if area >= _NOTABLE_GAPS_AUROC:
        job.notice(
            f"Which fields are blank predicts the outcome by itself (AUROC {area:.2f}), through "
            "who gets tested. The models are kept from reading a blank as a result, but a column "
            "that says whether a test was done would still tell them: --drop any such column."
        )


def _fingerprint(data: Dataset, split: Split) -> Fingerprint:
    trained_on = list(map(hash_of, split.training.features))
    return Fingerprint.of(trained_on, split.groups.tolist(), map(hash_of, data.features))
