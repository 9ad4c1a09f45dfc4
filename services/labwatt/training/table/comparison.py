"""Starts the table trainer for a job, and gives each model that it trained a card of figures.

Any kind of task whose specimens become rows of features can train the usual families through this.
"""

import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from labwatt.bundle.manifest import ModelCard
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.evaluation.figure import Figure
from labwatt.training.export.operations import with_operations
from labwatt.training.findings import HeldOutPredictions
from labwatt.training.job import TrainingJob
from labwatt.training.table.family import parent_of
from labwatt.training.table.findings import ModelResult
from labwatt.training.table.lineup import Lineup, is_saved
from labwatt.training.table.options import SearchOptions
from labwatt.training.table.trainer import Trained, Trainer

FOLDS, QUICK_FOLDS = 5, 3
# More threads would mostly wait for Python's lock, while each held its own copy of a fold.
MOST_THREADS = 8


def fold_count(job: TrainingJob) -> int:
    """Returns how many folds each of the job's cross-validations has."""
    return QUICK_FOLDS if job.options.quick else FOLDS


@contextmanager
def trainer_for(job: TrainingJob, lineup: Lineup, search: SearchOptions) -> Iterator[Trainer]:
    """Yields a trainer that has a pool of threads.

    The learners release Python's lock, and a thread, unlike a process, cannot outlive a killed run.
    """
    pool = ThreadPoolExecutor(min(cpu_count(), MOST_THREADS))
    try:
        # Convergence warnings can be ignored, since cross-validation judges a fit that stopped
        # early like any other. They are recorded rather than filtered, because scikit-learn's
        # forests reset the filters while other threads are running.
        with threadpool_limits(1), warnings.catch_warnings(record=True):
            quick, seed = job.options.quick, job.options.seed
            yield Trainer(lineup, search, fold_count(job), quick, seed, pool, job)
    finally:
        pool.shutdown(cancel_futures=True)


def results_of(
    models: Mapping[str, Trained],
    held_out: HeldOutPredictions,
    search: SearchOptions,
    prevalence: float | None,
) -> list[ModelResult]:
    """Returns each model that has held-out answers, with the figures that those give."""
    results = []
    for name, answers in held_out.answers_by_model.items():
        figures = allowing_for_patients(answers.figures(prevalence), answers, held_out.patients)
        results.append(_result(models[name], answers, figures, search))
    return results


def _result(
    model: Trained, answers: Answers, figures: dict[str, Figure], search: SearchOptions
) -> ModelResult:
    card = ModelCard(
        name=model.family.name,
        description=model.family.description,
        backend=parent_of(model.family).backend,
        cutoff=model.cutoffs.cutoff,
        rule_out_cutoff=model.cutoffs.rule_out_cutoff,
        validation_score=model.validation_auroc,
        figures=figures,
        settings=model.settings,
        imported=parent_of(model.family).imported,
    )
    held_back, rows = model.validation, model.calibration_rows
    stability = search.stability_of_cutoff(held_back.truth[rows], held_back.probabilities[rows])
    saved = is_saved(model.family, search)
    return ModelResult(with_operations(model.exported.model(card)), answers, stability, saved)
