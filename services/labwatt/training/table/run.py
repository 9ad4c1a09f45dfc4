"""Trains a table task, from its rows to a stored bundle."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.draft import DEFAULT_MARGIN, Draft, floor_of
from labwatt.bundle.fingerprint import Fingerprint, hash_of
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.energy.settings import EnergySettings
from labwatt.errors import InputError, ModelError
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.evaluation.cutoffs import cutoff_stability
from labwatt.evaluation.roc import auroc
from labwatt.lab.dataset import Dataset
from labwatt.lab.learning import Learned
from labwatt.lab.ranges import fit_ranges
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Schema
from labwatt.lab.schema_file import SCHEMA_FILE, dump_schema
from labwatt.reports.table import ModelResult, TableReport
from labwatt.training.family import Rows, parent_of
from labwatt.training.operations import with_operations
from labwatt.training.profiling import measure
from labwatt.training.progress import Progress
from labwatt.training.table.held_out import refusing, train_and_answer
from labwatt.training.table.leaks import column_strengths, refuse_leaks
from labwatt.training.table.lineup import choose_lineup, is_saved
from labwatt.training.table.options import EvaluationOptions, SearchOptions
from labwatt.training.table.required import required_columns
from labwatt.training.table.split import Split, split_rows
from labwatt.training.table.trainer import Trained, Trainer

# More would mostly wait for Python's lock, each holding its own copy of a fold.
MOST_THREADS = 8
_STRONGEST_COLUMNS_SHOWN = 5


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
    strengths = column_strengths(split.training, data.schema)
    refuse_leaks(strengths, allowed)
    progress.notice(_question_about(strengths))

    with _workers() as pool:
        results = train_and_answer(Trainer(lineup, search, pool, recorded), split)
        saved = [model for model, _ in results if is_saved(model.family, search)]
        if not saved:
            raise ModelError("No model passed its export checks: try others with --only.")
        progress.step("Finding the fields that answers depend on")
        schema = _final_schema(learned, split.training, saved, pool)
    spec = TableSpec(inputs=schema, target=data.target, trained_on=_fingerprint(data, split))

    refusals = _refusals(schema, split)
    refused = np.isin(np.arange(len(results[0][1].truth)), list(refusals))
    reported = [
        _result(model, refusing(answers, refused), split, evaluation, search)
        for model, answers in results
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
        refusals=Counter((refusal.field, refusal.code) for refusal in refusals.values()),
        sensitivity=search.sensitivity,
        prevalence=evaluation.prevalence,
        notices=recorded.notices,
        quick=search.quick,
    )
    for warning in report.warnings:
        progress.notice(warning)
    return store.add(draft, report.html(), {SCHEMA_FILE: dump_schema(schema)})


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


def _validation_auroc(model: Trained) -> float:
    return auroc(model.validation.truth, model.validation.probabilities).value


def _final_schema(learned: Learned, rows: Rows, models: list[Trained], pool: Executor) -> Schema:
    least_score = max(map(_validation_auroc, models)) - DEFAULT_MARGIN
    leaders = [model for model in models if _validation_auroc(model) >= least_score]
    schema = fit_ranges(learned.dataset.schema, rows.features)
    names = (each.name for each in schema.fields)
    required = dict(zip(names, required_columns(leaders, rows, pool), strict=True))
    return schema.with_required(required | learned.fixed_required)


def _fingerprint(data: Dataset, split: Split) -> Fingerprint:
    trained_on = list(map(hash_of, split.training.features))
    return Fingerprint.of(trained_on, split.groups.tolist(), map(hash_of, data.features))


def _refusals(schema: Schema, split: Split) -> dict[int, Refusal]:
    """The held-out rows that a server would refuse."""
    rows = split.training if split.held_out is None else split.held_out
    refusals = SpecimenReader(schema).check(rows.features, split.unit_certain).refusals
    refusals |= split.unread
    if len(np.unique(np.delete(rows.labels, list(refusals)))) < 2:
        raise InputError(
            f"{len(refusals):,} of {len(rows):,} held-out specimens are refused, which leaves no "
            f"two classes to compare: {next(iter(refusals.values()))}"
        )
    return refusals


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
        validation_score=_validation_auroc(model),
        figures=allowing_for_patients(figures, answers, split.patients),
        settings=model.settings,
    )
    stability = None
    if model.cutoff is not None:
        positive, scores = model.validation.truth == 1, model.validation.probabilities[:, 1]
        stability = cutoff_stability(positive, scores, search.sensitivity)
    saved = is_saved(model.family, search)
    return ModelResult(with_operations(model.exported.model(card)), answers, stability, saved)
