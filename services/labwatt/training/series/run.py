"""Trains an early-warning task, from stays and their outcomes to evaluated models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.draft import floor_of
from labwatt.bundle.fingerprint import Fingerprint
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.bundle.series import SeriesSpec
from labwatt.core.arrays import Floats, Integers, Matrix
from labwatt.core.progress import Progress
from labwatt.evaluation.alarms import Alarms, alarm_cutoff
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.evaluation.roc import auroc
from labwatt.files.details import Details
from labwatt.lab.names import fold, listed
from labwatt.series.features import HOURS, FeatureMaker
from labwatt.series.reader import HistoryReader
from labwatt.series.smoothing import smoothed
from labwatt.training.export.checked import Exported, export
from labwatt.training.export.operations import with_operations
from labwatt.training.findings import HeldOutPredictions
from labwatt.training.job import TrainingJob
from labwatt.training.leaks import check_leaks
from labwatt.training.options import OutcomeOptions
from labwatt.training.overlap import apart_from_test
from labwatt.training.schema.schema_file import SCHEMA_FILE, SchemaEdits, dump_schema
from labwatt.training.series.cohort import Charts, Cohort, check_outcomes
from labwatt.training.series.details import details_of_stays
from labwatt.training.series.examples import Examples
from labwatt.training.series.findings import Baseline, SeriesFindings
from labwatt.training.series.hourly import choose_smoothing, hourly_risks, out_of_fold_risks
from labwatt.training.series.leaks import field_strengths
from labwatt.training.series.options import AlarmOptions
from labwatt.training.series.patients import without_fields
from labwatt.training.series.schema import LearnedSigns, learn_signs
from labwatt.training.series.search import Candidate, Search
from labwatt.training.series.techniques import TECHNIQUES
from labwatt.training.series.ward_scores import MEWS, NEWS2, WardScorer

# Each outcome needs at least this many stays.
LEAST_TRAINING_STAYS = 12
LEAST_TEST_STAYS = 3


@dataclass(frozen=True)
class _AlarmModel:
    """An exported model with its cutoff. No held-out stay has had a part in either."""

    candidate: Candidate
    exported: Exported
    cutoff: float
    validation_auroc: float

    @property
    def name(self) -> str:
        return self.candidate.name

    def with_figures(self, held_out: Alarms, patients: Integers) -> Model:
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


def train_early_warning(
    job: TrainingJob,
    cohort: Cohort,
    test: Cohort | None,
    outcome: OutcomeOptions,
    edits: SchemaEdits | None,
    alarm: AlarmOptions,
    by: Sequence[str] = (),
) -> SeriesFindings:
    """Splits the stays, trains the models, and measures them on stays that they have not seen.

    `edits` are what the user's schema file says, and `by` names columns to give figures by.
    """
    trained_on, tested_on = _split(cohort, test, job)
    details = details_of_stays(tested_on.stays, tested_on.patients, by, "the held-out data")
    job.step("Learning the fields")
    learned = _learn_fields(trained_on, outcome.drop, edits)
    for notice in learned.notices:
        job.notice(notice)
    reader = HistoryReader(learned.schema, learned.signs)
    training = _read(trained_on, reader, LEAST_TRAINING_STAYS, "training stays", job)
    held_out = _read(tested_on, reader, LEAST_TEST_STAYS, "held-out stays", job)
    outcomes = training.outcomes[training.answered]
    check_leaks(field_strengths(training.histories, outcomes, learned.schema), outcome.allow, job)

    maker = FeatureMaker(learned.signs)
    trained, smoothing_weight = _train(training, maker, alarm, job)
    alarms = _test(trained, held_out, maker, smoothing_weight, job)
    *served, last_values = trained
    baseline_alarms = alarms.pop(last_values.name)
    baseline = Baseline(last_values.name, last_values.candidate.description, baseline_alarms)
    models = [each.with_figures(alarms[each.name], held_out.groups) for each in served]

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
    return SeriesFindings(
        spec=spec,
        models=models,
        floor=floor_of(model.card for model in models),
        evaluation=_evaluation(trained_on, tested_on, is_separate=test is not None),
        attachments={SCHEMA_FILE: dump_schema(spec.inputs)},
        held_out=_predictions(tested_on, held_out, alarms, details),
        alarms=alarms,
        baselines=[baseline, *_ward_baselines(held_out, spec)],
        trials=[trial for each in served for trial in each.candidate.validated.trials],
        training_outcomes=outcomes,
        feature_count=len(maker.features),
        alarm=alarm,
        stays_with_dropped_readings=training.stays_with_dropped_readings(),
    )


def _split(cohort: Cohort, test: Cohort | None, job: TrainingJob) -> tuple[Cohort, Cohort]:
    """Returns the stays to train on and those to test on, which have no patient in common."""
    if test is None:
        least = LEAST_TRAINING_STAYS + LEAST_TEST_STAYS
        check_outcomes(cohort.outcomes, cohort.target, least, "stays")
        return cohort.split(job.options.seed)
    return cohort.take(apart_from_test(cohort.identities, test.identities, "stays", job)), test


def _learn_fields(cohort: Cohort, drop: Sequence[str], edits: SchemaEdits | None) -> LearnedSigns:
    ids = cohort.patients.id_fields
    if not ids:
        return learn_signs(cohort.stays, cohort.target.column, drop, edits)
    stays = [without_fields(stay, ids) for stay in cohort.stays]
    others = [name for name in drop if fold(name) not in map(fold, ids)]
    learned = learn_signs(stays, cohort.target.column, others, edits)
    schema = learned.schema.model_copy(update={"left_out": (*learned.schema.left_out, *ids)})
    notices = [*learned.notices, f"Left out {listed(ids)}: an identifier."]
    return replace(learned, schema=schema, notices=notices)


def _read(cohort: Cohort, reader: HistoryReader, least: int, role: str, job: TrainingJob) -> Charts:
    """Reads the stays as a server would, and requires `least` readable ones of each outcome."""
    charts = Charts.read(cohort, reader)
    for notice in charts.notices(role):
        job.notice(notice, in_report=False)  # It names a stay.
    check_outcomes(charts.outcomes[charts.answered], cohort.target, least, f"readable {role}")
    return charts


def _train(
    training: Charts, maker: FeatureMaker, alarm: AlarmOptions, job: TrainingJob
) -> tuple[list[_AlarmModel], float]:
    """Returns the models, of which the last is only a baseline, and the smoothing weight."""
    histories, outcomes = training.histories, training.outcomes[training.answered]
    job.step("Computing features")
    examples = Examples.cut(histories, outcomes, maker)
    techniques = () if job.options.quick else TECHNIQUES
    groups = training.groups[training.answered]
    search = Search(examples, groups, techniques, job.options.seed, job)
    is_last_value = np.array([each.measure in ("last", HOURS) for each in maker.features])
    candidates = [*search.models(), search.last_values_only(is_last_value)]
    risks = out_of_fold_risks(histories, search.folds, maker, candidates, job)
    best = max(candidates, key=lambda candidate: candidate.validated.auroc)
    smoothing_weight = choose_smoothing(risks[best.name], outcomes)

    trained, features = [], examples.features
    for candidate in candidates:
        job.step(f"Exporting {candidate.name}")
        at_end = np.array([smoothed(each, smoothing_weight)[-1] for each in risks[candidate.name]])
        cutoff = alarm.cutoff or alarm_cutoff(outcomes == 1, at_end, alarm.specificity)
        calibration = candidate.validated.calibration
        exported, _ = export(candidate.fitted, calibration, features, features[:0])
        trained.append(_AlarmModel(candidate, exported, cutoff, auroc(outcomes, at_end).value))
    return trained, smoothing_weight


def _test(
    trained: Sequence[_AlarmModel],
    held_out: Charts,
    maker: FeatureMaker,
    smoothing_weight: float,
    progress: Progress,
) -> dict[str, Alarms]:
    """Runs each exported graph on every hour of the held-out stays."""
    graphs = {each.name: partial(_risk, Graph(each.exported.graph)) for each in trained}
    on_progress = partial(progress.step, "Scoring the held-out stays")
    risks = hourly_risks(held_out.histories, maker, graphs, on_progress)
    alarms = {}
    for each in trained:
        scores = [smoothed(hourly, smoothing_weight) for hourly in risks[each.name]]
        by_stay = held_out.by_stay(scores)
        alarms[each.name] = Alarms.at_cutoff(held_out.outcomes, by_stay, each.cutoff)
    return alarms


def _risk(graph: Graph, features: Matrix) -> Floats:
    return graph({"features": features})["probabilities"][:, 1]


def _evaluation(trained_on: Cohort, tested_on: Cohort, *, is_separate: bool) -> str:
    source = "a separate test set" if is_separate else "a fifth of the stays, held out at random"
    sentence = f"Figures are from {source} ({len(tested_on.stays):,} stays), at each one's end."
    if trained_on.patients.column and tested_on.patients.column:
        sentence += f" Each {trained_on.patients.column} was kept on one side."
    return sentence


def _predictions(
    cohort: Cohort, charts: Charts, alarms: dict[str, Alarms], details: Details
) -> HeldOutPredictions:
    ids = [stay.id for stay in cohort.stays]
    refused_rows = np.flatnonzero(~charts.answered).tolist()
    return HeldOutPredictions(
        ids=ids,
        truth=cohort.outcomes,
        classes=cohort.target.classes,
        answers_by_model={name: each.at_end for name, each in alarms.items()},
        refusal_by_row={row: charts.refusals[ids[row]] for row in refused_rows},
        patients=charts.groups,
        details=details,
    )


def _ward_baselines(held_out: Charts, spec: SeriesSpec) -> list[Baseline]:
    """Returns NEWS2 and MEWS, if the data has any of their inputs."""
    baselines = []
    for score in (NEWS2, MEWS):
        scorer = WardScorer(score, spec.inputs.fields)
        if not scorer.inputs:
            continue
        points, sounding = zip(*map(scorer, held_out.histories), strict=True)
        alarms = Alarms(held_out.outcomes, held_out.by_stay(points), held_out.by_stay(sounding))
        description = f"From {', '.join(scorer.inputs)}"
        if scorer.absent_inputs:
            description += f"; the data has no {', '.join(scorer.absent_inputs)}"
        baselines.append(Baseline(score.name, description, alarms))
    return baselines
