"""Adds a version to a store: `labwatt.train`, `import_model`, and the other kinds' `train_*`.

Each function starts a `TrainingJob`, reads its input, runs its trainer, and gives the findings to
`publish` together with the function that renders their report. A new kind of task is one more such
function. The trainers are imported late, so that a mistake in the input is reported without
waiting for the machine-learning libraries to load.
"""

from os import PathLike
from pathlib import Path
from typing import Any

from labwatt.core.errors import InputError
from labwatt.core.keywords import flags_given, with_keywords
from labwatt.core.paths import PathArgument, expand_home
from labwatt.energy.settings import EnergySettings
from labwatt.files.dataset import Dataset, read_dataset
from labwatt.files.options import FileOptions, SheetOptions
from labwatt.files.provenance import Provenance
from labwatt.files.source import TableLike, as_source
from labwatt.lab.names import quoted
from labwatt.training.cutoffs import CutoffOptions
from labwatt.training.detector.options import DetectorOptions, can_train_detectors
from labwatt.training.imported.options import ImportOptions, OwnModelOptions
from labwatt.training.job import TrainingJob
from labwatt.training.options import HoldOutOptions, JobOptions, OutcomeOptions
from labwatt.training.schema.column_notes import field_note
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.schema.schema_file import SchemaEdits, load_edits
from labwatt.training.series.options import AlarmOptions
from labwatt.training.spectra.options import SpectraOptions
from labwatt.training.table.options import EvaluationOptions, SearchOptions
from labwatt.workflows.train_display import training_display
from labwatt.workflows.train_predictions import (
    PredictionsTable,
    check_predictions_file,
)
from labwatt.workflows.train_result import TrainingResult


@with_keywords
def train(
    table: TableLike,
    *,
    options: JobOptions,
    outcome: OutcomeOptions,
    evaluation: EvaluationOptions,
    search: SearchOptions,
    own: OwnModelOptions,
    files: FileOptions,
    energy: EnergySettings,
    with_model: Any = None,
    schema: PathArgument | None = None,
    predictions: PathArgument | None = None,
    verbose: bool = False,
) -> TrainingResult:
    """Trains models on a table of labelled specimens, and adds them to `out` as a new version.

    `table`, `test` and `outcomes` are each a path, or a pandas or polars frame. `schema` is the
    path of an edited copy of a version's schema.toml. The held-out predictions are in the result,
    and are also written as CSV to the path `predictions`. Nothing is printed unless `verbose`.
    `with_model` is a model of your own to compare with them, as `import_model` takes it.
    """
    if with_model is None and (flags := flags_given(own)):
        raise InputError(f"{flags[0]} describes a model of your own: add --with MODEL.")
    source, predictions_file, schema_file = as_source(table), _path(predictions), _path(schema)
    check_predictions_file(predictions_file)
    records = options, outcome, evaluation, search, own, files, energy
    provenance = Provenance.of(
        "train",
        [source],
        *records,
        schema=schema_file,
        with_=None if with_model is None else _shown(with_model),
    )
    with training_display(verbose) as display:
        job = TrainingJob(options, energy, display, provenance)
        edits, own_model = _edits(schema_file), None
        if with_model is not None:
            from labwatt.training.imported.run import OwnModel, SecondTable

            own_model = OwnModel.open(
                with_model,
                own,
                source,
                files,
                target=outcome.target,
                edits=edits,
                keep_training_rows=search.keep_training_rows,
            )
        learned = learn_dataset(
            source,
            files,
            target=outcome.target,
            positive=outcome.positive,
            drop=[*outcome.drop, *own.expect],
            side=[evaluation.latest] if evaluation.latest else [],
            group=evaluation.group,
            by=() if evaluation.test else evaluation.by,
            edits=own_model.table.edits if own_model else edits,
        )
        test = _read_test_table(evaluation, files, learned.dataset)
        display.columns(learned.columns)

        from labwatt.reports.table import table_report
        from labwatt.training.publish import publish
        from labwatt.training.table.run import train_table

        imported = None
        if own_model:
            second = None
            if evaluation.test and test:
                second = SecondTable(evaluation.test, evaluation.test_files(files), test)
            imported, learned = own_model.prepare(learned, job, second)
        findings = train_table(job, learned, test, outcome.allow, evaluation, search, imported)
        held_out = PredictionsTable(findings.held_out, source, evaluation.test, files)
        held_out.write_csv(predictions_file)
        bundle = publish(job, findings, table_report)
    return TrainingResult.of(job.store, bundle, job.notices, learned.columns, held_out)


@with_keywords
def import_model(
    model: Any,
    table: TableLike,
    *,
    options: JobOptions,
    labelled: ImportOptions,
    own: OwnModelOptions,
    cutoffs: CutoffOptions,
    files: FileOptions,
    energy: EnergySettings,
    schema: PathArgument | None = None,
    predictions: PathArgument | None = None,
    verbose: bool = False,
) -> TrainingResult:
    """Adds a version to `out` that serves a model which was trained elsewhere, unchanged.

    `model` is a fitted scikit-learn estimator or pipeline, an XGBoost or LightGBM model, or the
    path of an ONNX, XGBoost or LightGBM file. `table` has labelled specimens with the columns that
    it takes, and gives the guards and the figures. The other arguments are as for `train`.
    """
    source, predictions_file, schema_file = as_source(table), _path(predictions), _path(schema)
    check_predictions_file(predictions_file)
    records = options, labelled, own, cutoffs, files, energy
    provenance = Provenance.of("import", [_shown(model), source], *records, schema=schema_file)
    with training_display(verbose) as display:
        job = TrainingJob(options, energy, display, provenance)

        from labwatt.reports.table import table_report
        from labwatt.training.imported.run import OwnModel
        from labwatt.training.publish import publish
        from labwatt.training.table.run import judge_imported

        own_model = OwnModel.open(
            model,
            own,
            source,
            files,
            target=labelled.target,
            edits=_edits(schema_file),
            keep_training_rows=labelled.keep_training_rows,
        )
        learned = learn_dataset(
            source,
            files,
            target=labelled.target,
            positive=labelled.positive,
            group=labelled.group,
            by=labelled.by,
            edits=own_model.table.own_edits,
            only_edited=True,
        )
        imported, learned = own_model.prepare(learned, job)
        display.columns(learned.columns)
        evaluation = EvaluationOptions(prevalence=labelled.prevalence)
        search = SearchOptions(**cutoffs.model_dump())
        findings = judge_imported(job, learned, imported, evaluation, search)
        held_out = PredictionsTable(findings.held_out, source, None, files)
        held_out.write_csv(predictions_file)
        bundle = publish(job, findings, table_report)
    return TrainingResult.of(job.store, bundle, job.notices, learned.columns, held_out)


@with_keywords
def train_series(
    table: TableLike,
    *,
    options: JobOptions,
    outcome: OutcomeOptions,
    hold_out: HoldOutOptions,
    alarm: AlarmOptions,
    files: FileOptions,
    energy: EnergySettings,
    schema: PathArgument | None = None,
    predictions: PathArgument | None = None,
    verbose: bool = False,
) -> TrainingResult:
    """Trains early-warning models on timed observations, and adds them to `out` as a new version.

    `table` holds the observations, and `outcomes` has a row for each stay. Either is a path, or a
    pandas or polars frame. `schema`, `predictions` and `verbose` are as for `train`.
    """
    from labwatt.training.series.cohort import read_cohort

    source, predictions_file, schema_file = as_source(table), _path(predictions), _path(schema)
    check_predictions_file(predictions_file)
    records = options, outcome, hold_out, alarm, files, energy
    provenance = Provenance.of("train-series", [source], *records, schema=schema_file)
    with training_display(verbose) as display:
        job = TrainingJob(options, energy, display, provenance)
        edits = load_edits(schema_file) if schema_file else None
        cohort = read_cohort(source, files, outcome.target, outcome.positive, job, hold_out.group)
        test = None
        if hold_out.test:
            test_files = hold_out.test_files(files)
            test = read_cohort(hold_out.test, test_files, cohort.target, (), job, hold_out.group)

        from labwatt.reports.series import series_report
        from labwatt.training.publish import publish
        from labwatt.training.series.run import train_early_warning

        findings = train_early_warning(job, cohort, test, outcome, edits, alarm, hold_out.by)
        held_out = PredictionsTable(findings.held_out, source, hold_out.test, files)
        held_out.write_csv(predictions_file)
        bundle = publish(job, findings, series_report)
    columns = [field_note(field.name, field) for field in findings.spec.inputs.fields]
    return TrainingResult.of(job.store, bundle, job.notices, columns, held_out)


@with_keywords
def train_spectra(
    folder: PathArgument,
    *,
    options: JobOptions,
    spectra: SpectraOptions,
    search: SearchOptions,
    files: SheetOptions,
    energy: EnergySettings,
    predictions: PathArgument | None = None,
    verbose: bool = False,
) -> TrainingResult:
    """Trains models on a folder of raw MALDI-TOF spectra, and adds them to `out` as a new version.

    `labels` is a path, or a pandas or polars frame. The figures and the held-out predictions are
    for isolates. `predictions` and `verbose` are as for `train`.
    """
    from labwatt.training.spectra.cohort import read_isolates

    root, predictions_file = expand_home(folder), _path(predictions)
    check_predictions_file(predictions_file)
    provenance = Provenance.of("train-spectra", [root], options, spectra, search, files, energy)
    with training_display(verbose) as display:
        job, reading = TrainingJob(options, energy, display, provenance), FileOptions(**dict(files))
        cohort = read_isolates(root, spectra, reading, job)

        from labwatt.reports.spectra import spectra_report
        from labwatt.training.publish import publish
        from labwatt.training.spectra.run import train_on_spectra

        findings = train_on_spectra(job, cohort, search, spectra.prevalence)
        held_out = PredictionsTable(findings.held_out, spectra.labels, None, reading)
        held_out.write_csv(predictions_file)
        bundle = publish(job, findings, spectra_report)
    return TrainingResult.of(job.store, bundle, job.notices, held_out=held_out)


@with_keywords
def train_detector(
    folder: PathArgument,
    *,
    options: JobOptions,
    detector: DetectorOptions,
    energy: EnergySettings,
    verbose: bool = False,
) -> TrainingResult:
    """Trains a microscopy detector on a folder of boxed images, and adds it as a new version.

    Nothing is printed unless `verbose`. This needs the extra `vision-training`.
    """
    if not can_train_detectors():
        raise InputError("Training a detector needs JAX: install labwatt[vision-training].")
    provenance = Provenance.of("train-detector", [expand_home(folder)], options, detector, energy)
    with training_display(verbose) as display:
        job = TrainingJob(options, energy, display, provenance)

        from labwatt.reports.detector import detector_report
        from labwatt.training.detector.run import train_on_images
        from labwatt.training.publish import publish

        findings = train_on_images(job, expand_home(folder), detector)
        bundle = publish(job, findings, detector_report)
    return TrainingResult.of(job.store, bundle, job.notices)


def _read_test_table(options: HoldOutOptions, files: FileOptions, data: Dataset) -> Dataset | None:
    if not options.test:
        return None
    test_files = options.test_files(files)
    test = read_dataset(
        options.test, test_files, data.schema, data.target, data.patient_column, options.by
    )
    if options.group and not test.patient_column:
        raise InputError(
            f"{options.test} has no column {quoted(options.group)}, which --group names: "
            "add it, so that no patient is in both tables."
        )
    return test


def _edits(schema_file: Path | None) -> SchemaEdits:
    return load_edits(schema_file) if schema_file else SchemaEdits()


def _shown(model: Any) -> Path:
    """Returns a model's path for the page's record of the command, or its type if it has none."""
    is_path = isinstance(model, str | PathLike)
    return expand_home(model) if is_path else Path(f"a {type(model).__name__}")


def _path(given: PathArgument | None) -> Path | None:
    return None if given is None else expand_home(given)
