"""A file of specimens whose outcomes are known, and a server's results set against them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from labwatt.bundle.fingerprint import hash_of
from labwatt.bundle.series import SeriesSpec
from labwatt.bundle.table import TableSpec
from labwatt.cli.histories import history_batches
from labwatt.cli.specimens import Batch, batch_size, open_table, table_batches
from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.evaluation.answers import REFUSED, Answers
from labwatt.files.dataset import NO_OUTCOME, labels_of
from labwatt.files.identifiers import id_key
from labwatt.files.options import FileOptions
from labwatt.files.specimen_file import SpecimenFile, outcomes_by_id
from labwatt.files.stays.reader import read_stays
from labwatt.lab.names import quoted
from labwatt.lab.schema import Target
from labwatt.training import trained_on
from labwatt.training.patients import linked
from labwatt.training.schema.survey import patient_column, survey_columns
from labwatt.training.series.patients import find_patients, hash_of_stay
from labwatt_client import pb


@dataclass(frozen=True)
class Labelled:
    batches: Sequence[Batch]
    # For each specimen, an index into the task's classes or `NO_OUTCOME`.
    truth: Integers
    # For each specimen that has an outcome, a number for its patient.
    patients: Integers

    @property
    def has_outcome(self) -> Flags:
        return np.asarray(self.truth != NO_OUTCOME)


def read_labelled(path: Path, task: pb.Task, column: str, options: FileOptions) -> Labelled:
    """Raises `InputError` for a file whose figures would mislead, such as the training file."""
    read = _read_stays if task.kind == "series" else _read_table
    return read(path, task, column, options)


def _read_table(path: Path, task: pb.Task, column: str, options: FileOptions) -> Labelled:
    reader = open_table(path, task, options, column)
    spec = TableSpec.model_validate_json(task.spec_json)
    outcomes = reader.file.outcomes(column, options)
    ids = Counter(each for block in reader.file.blocks() for each in block.ids if each)
    if repeated := [each for each, count in ids.items() if count > 1]:
        raise InputError(
            f"{path} repeats the id {quoted(repeated[0])}, which would make the figures look "
            "surer than they are: keep one row for each specimen, or name another --id."
        )
    truth = _truth(outcomes, spec.target, column, path)
    counted = truth != NO_OUTCOME
    features = np.vstack([reader.read(block).features for block in reader.file.blocks()])[counted]
    if spec.trained_on:
        evidence = trained_on.by_fingerprint(spec.trained_on, list(map(hash_of, features)))
    else:
        evidence = trained_on.by_statistics(spec.inputs, features, task.evaluation)
    _refuse_training_data(evidence, path, task)
    batches = list(table_batches(reader, batch_size(task)))
    return Labelled(batches, truth, _patients_of_rows(reader.file, counted))


def _read_stays(path: Path, task: pb.Task, column: str, options: FileOptions) -> Labelled:
    if options.outcomes is None:
        raise InputError("The stays need their outcomes: add --outcomes FILE.")
    spec = SeriesSpec.model_validate_json(task.spec_json)
    stays = read_stays(path, options)
    by_id = outcomes_by_id(options.outcomes, stays[0].id_heading, column, options)
    truth = _truth([by_id.get(stay.id, "") for stay in stays], spec.target, column, path)
    counted = list(compress(stays, truth != NO_OUTCOME))
    if spec.trained_on:
        evidence = trained_on.by_fingerprint(spec.trained_on, list(map(hash_of_stay, counted)))
    else:
        evidence = trained_on.by_readings(spec.inputs, counted)
    _refuse_training_data(evidence, path, task)
    patients = linked(list(find_patients(path, options, counted).keys.values()))
    return Labelled(list(history_batches(stays, batch_size(task))), truth, patients)


def _truth(outcomes: Sequence[str], target: Target, column: str, path: Path) -> Integers:
    truth = labels_of(outcomes, target.model_copy(update={"column": column}), path)
    if absent := [name for index, name in enumerate(target.classes) if index not in truth]:
        raise InputError(f"No specimen in {path} is {quoted(absent[0])}: add some of every class.")
    return truth


def _refuse_training_data(evidence: str | None, path: Path, task: pb.Task) -> None:
    if evidence:
        raise InputError(
            f"{path} holds the training data of version {task.version} of {task.name} "
            f"({evidence}), which would flatter it: verify on specimens that training never saw."
        )


def _patients_of_rows(file: SpecimenFile, counted: Flags) -> Integers:
    column = patient_column(survey_columns(file, counted.tolist()))
    if column is None:
        return np.arange(counted.sum())
    keys = (id_key(text) for block in file.blocks() for text in block.columns[column])
    return linked(list(compress(keys, counted)))


def answers_of(results: Sequence[pb.Result], labelled: Labelled, classes: Sequence[str]) -> Answers:
    counted = list(compress(results, labelled.has_outcome))
    probabilities = np.full((len(counted), len(classes)), np.nan)
    called = np.full(len(counted), REFUSED)
    index_of = {name: index for index, name in enumerate(classes)}
    for row, result in enumerate(counted):
        if result.HasField("prediction"):
            prediction = result.prediction
            called[row] = index_of[prediction.label]
            probabilities[row] = (
                [prediction.class_probabilities[name] for name in classes]
                if len(classes) > 2
                else [1 - prediction.probability, prediction.probability]
            )
    return Answers(labelled.truth[labelled.has_outcome], probabilities, called)
