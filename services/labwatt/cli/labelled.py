"""A file of specimens whose outcomes are known, and a server's results set against them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from labwatt.bundle.series import SeriesSpec
from labwatt.bundle.table import TableSpec
from labwatt.cli.histories import history_batches
from labwatt.cli.specimens import Batch, batch_size, open_table, table_batches
from labwatt.errors import InputError
from labwatt.evaluation.answers import REFUSED, Answers
from labwatt.evaluation.arrays import Flags, Integers
from labwatt.lab.dataset import NO_OUTCOME, labels_of
from labwatt.lab.names import quoted
from labwatt.lab.options import FileOptions
from labwatt.lab.series.stays import read_stays
from labwatt.lab.specimen_file import outcomes_by_id
from labwatt_client import pb


@dataclass(frozen=True)
class Labelled:
    batches: Sequence[Batch]
    # For each specimen, an index into the task's classes or `NO_OUTCOME`.
    truth: Integers

    @property
    def has_outcome(self) -> Flags:
        return np.asarray(self.truth != NO_OUTCOME)


def read_labelled(path: Path, task: pb.Task, column: str, options: FileOptions) -> Labelled:
    batches: Sequence[Batch]
    if task.kind == "series":
        if options.outcomes is None:
            raise InputError("The stays need their outcomes: add --outcomes FILE.")
        stays = read_stays(path, options)
        batches = list(history_batches(stays, batch_size(task)))
        by_id = outcomes_by_id(options.outcomes, stays[0].id_heading, column, options)
        outcomes = [by_id.get(stay.id, "") for stay in stays]
        target = SeriesSpec.model_validate_json(task.spec_json).target
    else:
        reader = open_table(path, task, options, column)
        outcomes = reader.file.outcomes(column, options)
        ids = Counter(each for block in reader.file.blocks() for each in block.ids if each)
        if repeated := [each for each, count in ids.items() if count > 1]:
            raise InputError(
                f"{path} repeats the id {quoted(repeated[0])}, which would make the figures look "
                "surer than they are: keep one row for each specimen, or name another --id."
            )
        batches = list(table_batches(reader, batch_size(task)))
        target = TableSpec.model_validate_json(task.spec_json).target
    truth = labels_of(outcomes, target.model_copy(update={"column": column}), path)
    if absent := [name for index, name in enumerate(target.classes) if index not in truth]:
        raise InputError(f"No specimen in {path} is {quoted(absent[0])}: add some of every class.")
    return Labelled(batches, truth)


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
