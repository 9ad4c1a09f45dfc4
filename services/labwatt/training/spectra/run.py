"""Trains a spectra task, from its labelled isolates to evaluated models."""

from itertools import compress

import numpy as np

from labwatt.bundle.draft import floor_of
from labwatt.bundle.fingerprint import Fingerprint
from labwatt.bundle.spectra import SpectraSpec
from labwatt.core.arrays import Flags
from labwatt.core.errors import InputError, ModelError
from labwatt.evaluation.answers import Answers
from labwatt.lab.refusal import Refusal
from labwatt.spectra.features import FeatureSet
from labwatt.training.findings import HeldOutPredictions
from labwatt.training.job import TrainingJob
from labwatt.training.spectra.batches import batch_warnings
from labwatt.training.spectra.cohort import IsolateCohort, hashes_of
from labwatt.training.spectra.findings import SpectraFindings
from labwatt.training.spectra.markers import class_means, find_markers
from labwatt.training.spectra.procedure import SpectraModels, train_without
from labwatt.training.spectra.split import split_isolates
from labwatt.training.table.comparison import results_of, trainer_for
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.held_out import nested_answers, with_refusals
from labwatt.training.table.lineup import choose_lineup
from labwatt.training.table.options import SearchOptions
from labwatt.training.table.trainer import Trained, Trainer

_MOST_DROPPED_NAMED = 10


def train_on_spectra(
    job: TrainingJob, cohort: IsolateCohort, search: SearchOptions, prevalence: float | None
) -> SpectraFindings:
    """Trains the models, and measures them on isolates that they have not seen."""
    classes = len(cohort.target.classes)
    search.check_classes(classes)
    if classes > 2 and prevalence:
        raise InputError("--prevalence needs two classes: name the positive ones with --positive.")
    split = split_isolates(cohort, job)
    cohort, held = split.cohort, split.held

    with trainer_for(
        job, choose_lineup(search, _widest_rows(cohort, held), job), search
    ) as trainer:
        final, held_out = _train_and_answer(cohort, held, trainer)
    results = results_of(final.models, held_out, search, prevalence)
    models = [result.model for result in results if result.saved]
    if not models:
        raise ModelError("No model passed its export checks: try others with --only.")
    _tell_of_dropped(final, list(compress(cohort.ids, ~held)), job)

    sound = [each for each in final.training if not each.refusal]
    labels = cohort.labels[~held][[not each.refusal for each in final.training]]
    drawn = FeatureSet.PEAKS if final.guard.limits.takes_peak_lists else FeatureSet.BINS
    matrices = {
        each: np.array([one.row(each) for one in sound]) for each in {drawn, final.features}
    }
    columns = final.columns.tolist()
    return SpectraFindings(
        spec=SpectraSpec(
            target=cohort.target,
            features=final.features,
            columns=tuple(columns),
            guard=final.guard,
            trained_on=_fingerprint(cohort, held),
            id_column=cohort.id_column,
        ),
        models=models,
        unsaved_models=[result.model for result in results if not result.saved],
        floor=floor_of(model.card for model in models),
        evaluation=split.description,
        attachments={},
        held_out=held_out,
        results=results,
        training_sizes=np.bincount(labels).tolist(),
        cutoff_options=search,
        prevalence=prevalence,
        training_spectra=sum(len(each.kept) for each in sound),
        auroc_by_features=final.auroc_by_features,
        mean_spectra=class_means(matrices[drawn], labels),
        markers=find_markers(matrices[final.features], labels, final.features, columns),
        batch_warnings=batch_warnings(cohort.origins, cohort.labels, cohort.groups),
    )


def _widest_rows(cohort: IsolateCohort, held: Flags) -> LabelledRows:
    """Returns empty rows of the greatest size, by which a family can tell that it is too slow."""
    labels, width = cohort.labels[~held], len(FeatureSet.BINS.lower_edges_da())
    zeros = np.broadcast_to(np.float32(0), (len(labels), width))
    return LabelledRows(zeros, labels, len(cohort.target.classes), (0,) * width)


def _train_and_answer(
    cohort: IsolateCohort, held: Flags, trainer: Trainer
) -> tuple[SpectraModels, HeldOutPredictions]:
    def run_without(fold: Flags, stage: str) -> tuple[dict[str, Trained], dict[int, Refusal]]:
        outcome = train_without(cohort, fold, trainer, stage)
        return outcome.models, outcome.refusals

    if held.any():
        final, judged = train_without(cohort, held, trainer), held
        answers, refusals = {}, final.refusals
        for name, model in final.models.items():
            truth = cohort.labels[held]
            answers[name] = Answers.at_cutoff(truth, model.probabilities, *model.cutoffs)
    else:
        answers, refusals = nested_answers(trainer, cohort.labels, cohort.groups, run_without)
        final, judged = train_without(cohort, held, trainer), ~held
    return final, HeldOutPredictions(
        list(compress(cohort.ids, judged)),
        cohort.labels[judged],
        cohort.target.classes,
        with_refusals(answers, refusals, final.models),
        refusals,
        cohort.groups[judged],
        cohort.details.take(judged),
    )


def _tell_of_dropped(final: SpectraModels, ids: list[str], job: TrainingJob) -> None:
    """Says which spectra the saved models did not learn from."""
    lines, count = [], 0
    for isolate_id, checked in zip(ids, final.training, strict=True):
        if checked.refusal:
            lines.append(f"  {isolate_id}: {checked.refusal}")
            count += 1
            continue
        for position, refusal in checked.dropped.items():
            lines.append(f"  {isolate_id}, spectrum {position + 1}: {refusal}")
    if not lines:
        return
    job.notice(
        f"Training left out {count:,} whole isolates and {len(lines) - count:,} replicates of "
        "others, as a server would. `labwatt predict` on the same folder lists them all."
    )
    for line in lines[:_MOST_DROPPED_NAMED]:
        job.notice(line, in_report=False)


def _fingerprint(cohort: IsolateCohort, held: Flags) -> Fingerprint:
    trained_on: list[int] = []
    groups: list[int] = []
    everything: list[int] = []
    for replicates, group, is_held in zip(cohort.replicates, cohort.groups, held, strict=True):
        hashes = hashes_of(replicates)
        everything += hashes
        if not is_held:
            trained_on += hashes
            groups += [int(group)] * len(hashes)
    return Fingerprint.of(trained_on, groups, everything)
