"""The known outcomes of a site's specimens, which a verification sets the answers against."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.files.dataset import NO_OUTCOME, labels_of
from labwatt.files.details import Details
from labwatt.files.source import TableSource
from labwatt.lab.names import quoted
from labwatt.lab.schema import Target
from labwatt_client import pb


@dataclass(frozen=True)
class Outcomes:
    """What truly became of each specimen, and which specimens share a patient."""

    # For each specimen, an index into the task's classes, or `NO_OUTCOME`.
    truth: Integers
    # For each specimen that has an outcome, a number that stands for its patient.
    patients: Integers
    # The sex, the age and the like of each specimen that has an outcome.
    details: Details
    # The columns of the file that no model reads.
    unused_columns: Sequence[str] = ()

    @property
    def is_known(self) -> Flags:
        """Says for each specimen whether it has an outcome."""
        return np.asarray(self.truth != NO_OUTCOME)


def true_classes(
    written: Sequence[str], target: Target, column: str, source: TableSource
) -> Integers:
    """Returns the class of each written outcome. Every class of the task must occur."""
    truth = labels_of(written, target.model_copy(update={"column": column}), source)
    for index, name in enumerate(target.classes):
        if index not in truth:
            raise InputError(f"No specimen in {source} is {quoted(name)}: add some of every class.")
    return truth


def refuse_training_data(evidence: str | None, source: TableSource, task: pb.Task) -> None:
    """Raises `InputError` if there is evidence that the version was trained on these specimens."""
    if evidence:
        raise InputError(
            f"{source} holds the training data of version {task.version} of {task.name} "
            f"({evidence}), which would flatter it: verify on specimens that training never saw."
        )
