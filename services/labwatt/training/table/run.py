"""Trains a table task, from its rows to a stored bundle."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.draft import Draft, floor_of
from labwatt.bundle.fingerprint import Fingerprint, hash_of
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.energy.settings import EnergySettings
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.evaluation.cutoffs import cutoff_stability
from labwatt.files.dataset import Dataset
from labwatt.reports.table import ModelResult, TableReport
from labwatt.training.export.operations import with_operations
from labwatt.training.leaks import column_strengths, refuse_leaks
from labwatt.training.profiling import measure
from labwatt.training.refusals import group_refusals, refusal_notices
from labwatt.training.schema.learning import Learned
from labwatt.training.schema.schema_file import SCHEMA_FILE, dump_schema
from labwatt.training.table.family import parent_of
from labwatt.training.table.gaps import strength_of_gaps
from labwatt.training.table.held_out import train_and_answer
from labwatt.training.table.lineup import choose_lineup, is_saved
from labwatt.training.table.options import EvaluationOptions, SearchOptions
from labwatt.training.table.procedure import Procedure
from labwatt.training.table.split import Split, split_rows
from labwatt.training.table.trainer import Trained, Trainer

# More would mostly wait for Python's lock, each holding its own copy of a fold.
MOST_THREADS = 8
_STRONGEST_COLUMNS_SHOWN = 5
_TELLING_GAPS_AUROC = 0.7


@dataclass
class _Recorded:
    """Passes progress on, and keeps the notices for the report."""

    progress: Progress
    notices: list[str] = field(default_factory=list)

    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        self.progress.step(text, done, total)

    def notice(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self.progress.notice(text)


def train_table(
    store: Store,
    task: str,
    learned: Learned,
    test: Dataset | None,
    *,
    allowed: Sequence[str],
    evaluation: EvaluationOptions,
    search: SearchOptions,
    energy: EnergySettings,
    progress: Progress,
) -> Bundle:
    """`allowed` names the fields that may predict the outcome perfectly."""
    data, recorded = learned.dataset, _Recorded(progress)
    if len(data.target.classes) > 2 and (search.sensitivity or evaluation.prevalence):
        raise InputError(
            "--sensitivity and --prevalence need two classes: name the positive ones with "
            "--positive A,B."
        )
    for notice in data.notices:
        recorded.notice(notice)
    for notice in test.notices if test else ():
        recorded.notice(f"In the test file: {notice}")
    split = split_rows(data, test, evaluation, search.folds, recorded)
    lineup = choose_lineup(search, split.training, recorded)
    strengths = column_strengths(split.training.features, split.training.labels, data.schema)
    refuse_leaks(strengths, allowed)
    progress.notice(_question_about(strengths))
    if (area := strength_of_gaps(split.training, split.groups)) >= _TELLING_GAPS_AUROC:
        recorded.notice(
            f"Which fields are blank predicts the outcome by itself (AUROC {area:.2f}), through "
            "who gets tested. The models are kept from reading a blank as a result, but a column "
            "that says whether a test was done would still tell them: --drop any such."
        )

    with _workers() as pool:
        procedure = Procedure(learned, Trainer(lineup, search, pool, recorded))
        outcome, held_out = train_and_answer(procedure, split)
    for notice in outcome.notices:
        recorded.notice(notice)
    spec = TableSpec(
        inputs=outcome.schema, target=data.target, trained_on=_fingerprint(data, split)
    )

    classes, labels = data.target.classes, held_out.rows.labels
    refused = ((why, int(labels[row])) for row, why in held_out.refusals.items())
    refusals = group_refusals(refused, len(classes))
    reported = [
        _result(outcome.models[name], answers, split, evaluation, search)
        for name, answers in held_out.answers.items()
    ]
    profiling = measure([r.model for r in reported], spec, energy, recorded, quick=search.quick)
    models = [result.model for result in reported if result.saved]
    costs = {model.card.name: profiling.profile.costs[model.card.name] for model in models}
    profile = profiling.profile.model_copy(update={"costs": costs})
    draft = Draft(task, spec, models, profile, floor_of(m.card for m in models), split.description)

    progress.step("Writing the report")
    report = TableReport(
        draft=draft,
        spec=spec,
        results=reported,
        profile=profiling.profile,
        joules_by_round=profiling.joules_by_round,
        training_features=split.training.features,
        strengths=strengths,
        refusals=refusals,
        held_out_with_gaps=np.asarray(np.isnan(held_out.rows.features).any(axis=1)),
        sensitivity=search.sensitivity,
        prevalence=evaluation.prevalence,
        notices=recorded.notices,
        quick=search.quick,
    )
    for notice in (
        refusal_notices(refusals, classes, np.bincount(labels).tolist()) + report.warnings
    ):
        progress.notice(notice)
    return store.add(draft, report.html(), {SCHEMA_FILE: dump_schema(spec.inputs, learned.edits)})


@contextmanager
def _workers() -> Iterator[Executor]:
    """Threads, not processes: the libraries release the lock, and none outlives a killed run."""
    pool = ThreadPoolExecutor(min(cpu_count(), MOST_THREADS))
    try:
        # Cross-validation judges a fit that stopped early like any other. Warnings are recorded
        # and not filtered, because scikit-learn's forests reset the filters under other threads.
        with threadpool_limits(1), warnings.catch_warnings(record=True):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _question_about(strengths: dict[str, float]) -> str:
    strongest = list(strengths.items())[:_STRONGEST_COLUMNS_SHOWN]
    listed = ", ".join(f"{name} {area:.3f}" for name, area in strongest)
    return (
        f"Strongest columns, by AUROC alone: {listed}. "
        "Is each known before the result? If not, --drop it."
    )


def _fingerprint(data: Dataset, split: Split) -> Fingerprint:
    trained_on = list(map(hash_of, split.training.features))
    return Fingerprint.of(trained_on, split.groups.tolist(), map(hash_of, data.features))


def _result(
    model: Trained,
    answers: Answers,
    split: Split,
    evaluation: EvaluationOptions,
    search: SearchOptions,
) -> ModelResult:
    figures = answers.figures(evaluation.prevalence)
    card = ModelCard(
        name=model.family.name,
        description=model.family.description,
        backend=parent_of(model.family).backend,
        cutoff=model.cutoff,
        validation_score=model.validation_auroc,
        figures=allowing_for_patients(figures, answers, split.patients),
        settings=model.settings,
    )
    stability = None
    if model.cutoff is not None:
        positive, scores = model.validation.truth == 1, model.validation.probabilities[:, 1]
        stability = cutoff_stability(positive, scores, search.sensitivity)
    saved = is_saved(model.family, search)
    return ModelResult(with_operations(model.exported.model(card)), answers, stability, saved)
