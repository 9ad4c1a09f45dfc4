"""From stays and their outcomes to a stored version of an early-warning task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.bundle import Bundle
from labwatt.bundle.draft import Draft, floor_of
from labwatt.bundle.fingerprint import Fingerprint
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.bundle.series import SeriesSpec
from labwatt.bundle.store import Store
from labwatt.core.arrays import Floats, Integers
from labwatt.core.progress import Progress
from labwatt.energy.settings import EnergySettings
from labwatt.evaluation.alarms import Alarms, alarm_cutoff
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.evaluation.roc import auroc
from labwatt.lab.names import fold, listed
from labwatt.reports.series import Baseline, Study, series_report
from labwatt.series.features import HOURS, FeatureMaker
from labwatt.series.reader import HistoryReader
from labwatt.series.smoothing import smoothed
from labwatt.training.export.checked import Exported, export
from labwatt.training.export.operations import with_operations
from labwatt.training.leaks import refuse_leaks
from labwatt.training.overlap import apart_from_test
from labwatt.training.profiling import measure
from labwatt.training.refusals import refusal_notices
from labwatt.training.schema.schema_file import SCHEMA_FILE, SchemaEdits, dump_schema
from labwatt.training.series.cohort import Charts, Cohort, check_outcomes
from labwatt.training.series.examples import Examples
from labwatt.training.series.hourly import choose_smoothing, hourly_risks, out_of_fold_risks
from labwatt.training.series.leaks import field_strengths
from labwatt.training.series.patients import without_fields
from labwatt.training.series.schema import Learned, learn_signs
from labwatt.training.series.search import Candidate, Search
from labwatt.training.series.ward_scores import MEWS, NEWS2, WardScorer

# Of each outcome.
LEAST_TRAINING_STAYS = 12
LEAST_TEST_STAYS = 3


@dataclass(frozen=True)
class _Trained:
    """A model with all its choices made, before it has met a held-out stay."""

    candidate: Candidate
    exported: Exported
    cutoff: float
    validation_auroc: float

    def model(self, held_out: Alarms, patients: Integers) -> Model:
        candidate = self.candidate
        card = ModelCard(
            name=candidate.name,
            description=candidate.description,
            backend=candidate.backend,
            cutoff=self.cutoff,
            validation_score=self.validation_auroc,
            figures=allowing_for_patients(held_out.figures(), held_out.at_end, patients),
            settings={trial.technique: trial.kept for trial in candidate.validated.trials},
        )
        return with_operations(self.exported.model(card))


def train_series_task(
    store: Store,
    task: str,
    cohort: Cohort,
    test: Cohort | None,
    *,
    drop: Sequence[str],
    allowed: Sequence[str] = (),
    edits: SchemaEdits | None = None,
    specificity: float | None,
    energy: EnergySettings,
    progress: Progress,
) -> Bundle:
    """Adds a version to the store. `allowed` names fields that may give the outcome away.

    `edits` are what the user's schema file says.
    """
    source = "a separate test set" if test else "a fifth of the stays, held out at random"
    trained_on, tested_on = _split(cohort, test, progress)
    learned, training, held_out = _read(trained_on, tested_on, drop, edits, progress)
    refusals = held_out.refusal_groups()
    class_sizes = np.bincount(held_out.outcomes).tolist()
    for notice in refusal_notices(refusals, cohort.target.classes, class_sizes):
        progress.notice(notice)
    outcomes = training.outcomes[training.answered]
    refuse_leaks(field_strengths(training.histories, outcomes, learned.schema), allowed)
    maker = FeatureMaker(learned.signs)
    trained, smoothing_weight = _train(training, maker, specificity, progress)
    alarms = _test(trained, held_out, maker, smoothing_weight, progress)

    *served, last_values = trained
    models = [each.model(alarms[each.candidate.name], held_out.groups) for each in served]
    lengths = [history.last_hour for history in training.histories]
    spec = SeriesSpec(
        inputs=training.with_extreme_rates(learned.schema),
        target=cohort.target,
        signs=learned.signs,
        smoothing_weight=smoothing_weight,
        typical_hours=round(float(np.median(lengths))),
        longest_hours=max(lengths),
        trained_on=Fingerprint.of(trained_on.hashes, trained_on.groups.tolist(), cohort.hashes),
    )
    evaluation = f"Figures are from {source} ({len(held_out.outcomes):,} stays), at each one's end."
    if trained_on.patients.column and tested_on.patients.column:
        evaluation += f" Each {trained_on.patients.column} was kept on one side."
    profile = measure(models, spec, energy, progress).profile
    draft = Draft(task, spec, models, profile, floor_of(each.card for each in models), evaluation)

    progress.step("Writing the report")
    name, description = last_values.candidate.name, last_values.candidate.description
    study = Study(
        training_outcomes=outcomes,
        features=len(maker.features),
        alarms={each.card.name: alarms[each.card.name] for each in models},
        baselines=[Baseline(name, description, alarms[name]), *_ward_baselines(held_out, spec)],
        trials=[trial for each in served for trial in each.candidate.validated.trials],
        specificity=specificity,
        stays_with_dropped_readings=training.stays_with_dropped_readings(),
        refusals=refusals,
        notices=learned.notices,
    )
    return store.add(
        draft, series_report(draft, spec, study), {SCHEMA_FILE: dump_schema(spec.inputs)}
    )


def _split(cohort: Cohort, test: Cohort | None, progress: Progress) -> tuple[Cohort, Cohort]:
    """The stays to train on and those to test on, which have no patient in common."""
    if test is None:
        least = LEAST_TRAINING_STAYS + LEAST_TEST_STAYS
        check_outcomes(cohort.outcomes, cohort.target, least, "stays")
        return cohort.split()
    return cohort.take(apart_from_test(cohort.identities, test.identities, "stays", progress)), test


def _learn_fields(cohort: Cohort, drop: Sequence[str], edits: SchemaEdits | None) -> Learned:
    ids = cohort.patients.id_fields
    if not ids:
        return learn_signs(cohort.stays, cohort.target.column, drop, edits)
    stays = [without_fields(stay, ids) for stay in cohort.stays]
    others = [name for name in drop if fold(name) not in map(fold, ids)]
    learned = learn_signs(stays, cohort.target.column, others, edits)
    schema = learned.schema.model_copy(update={"left_out": (*learned.schema.left_out, *ids)})
    notices = [*learned.notices, f"Left out {listed(ids)}: an identifier."]
    return replace(learned, schema=schema, notices=notices)


def _read(
    cohort: Cohort, test: Cohort, drop: Sequence[str], edits: SchemaEdits | None, progress: Progress
) -> tuple[Learned, Charts, Charts]:
    target = cohort.target
    progress.step("Learning the fields")
    learned = _learn_fields(cohort, drop, edits)
    reader = HistoryReader(learned.schema, learned.signs)
    training, held_out = Charts.read(cohort, reader), Charts.read(test, reader)
    for notice in learned.notices:
        progress.notice(notice)
    for charts, least, role in (
        (training, LEAST_TRAINING_STAYS, "training stays"),
        (held_out, LEAST_TEST_STAYS, "held-out stays"),
    ):
        for notice in charts.notices(role):
            progress.notice(notice)
        check_outcomes(charts.outcomes[charts.answered], target, least, f"readable {role}")
    return learned, training, held_out


def _train(
    training: Charts, maker: FeatureMaker, specificity: float | None, progress: Progress
) -> tuple[list[_Trained], float]:
    """The models to serve and then the last-values baseline, and the smoothing weight."""
    histories, outcomes = training.histories, training.outcomes[training.answered]
    progress.step("Computing features")
    examples = Examples.cut(histories, outcomes, maker)
    search = Search(examples, training.groups[training.answered], progress)
    is_last_value = np.array([each.measure in ("last", HOURS) for each in maker.features])
    candidates = [*search.models(), search.last_values_only(is_last_value)]
    risks = out_of_fold_risks(histories, search.folds, maker, candidates, progress)
    best = max(candidates, key=lambda candidate: candidate.validated.auroc)
    smoothing_weight = choose_smoothing(risks[best.name], outcomes)

    trained, features = [], examples.features
    for candidate in candidates:
        progress.step(f"Exporting {candidate.name}")
        at_end = np.array([smoothed(each, smoothing_weight)[-1] for each in risks[candidate.name]])
        cutoff = alarm_cutoff(outcomes == 1, at_end, specificity)
        calibration = candidate.validated.calibration
        exported, _ = export(candidate.fitted, calibration, features, features[:0])
        trained.append(_Trained(candidate, exported, cutoff, auroc(outcomes, at_end).value))
    return trained, smoothing_weight


def _test(
    trained: Sequence[_Trained],
    held_out: Charts,
    maker: FeatureMaker,
    smoothing_weight: float,
    progress: Progress,
) -> dict[str, Alarms]:
    graphs = {each.candidate.name: partial(_risk, Graph(each.exported.graph)) for each in trained}
    on_progress = partial(progress.step, "Scoring the held-out stays")
    risks = hourly_risks(held_out.histories, maker, graphs, on_progress)
    alarms = {}
    for each in trained:
        scores = [smoothed(hourly, smoothing_weight) for hourly in risks[each.candidate.name]]
        by_stay = held_out.by_stay(scores)
        alarms[each.candidate.name] = Alarms.at_cutoff(held_out.outcomes, by_stay, each.cutoff)
    return alarms


def _risk(graph: Graph, features: NDArray[np.float32]) -> Floats:
    return graph({"features": features})["probabilities"][:, 1]


def _ward_baselines(held_out: Charts, spec: SeriesSpec) -> list[Baseline]:
    baselines = []
    for score in (NEWS2, MEWS):
        scorer = WardScorer(score, spec.inputs.fields)
        if scorer.inputs:
            points, sounding = zip(*map(scorer, held_out.histories), strict=True)
            alarms = Alarms(held_out.outcomes, held_out.by_stay(points), held_out.by_stay(sounding))
            lacking = f"; the data has no {', '.join(scorer.absent_inputs)}"
            description = (
                f"From {', '.join(scorer.inputs)}{lacking if scorer.absent_inputs else ''}"
            )
            baselines.append(Baseline(score.name, description, alarms))
    return baselines
