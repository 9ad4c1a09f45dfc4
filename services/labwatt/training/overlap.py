"""Keeps a separate test set out of training, whether it holds rows, stays or images."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.lab.names import quoted


@dataclass(frozen=True)
class Identities:
    """What identifies each row, stay or image of one set. An empty key matches nothing."""

    # A key that is equal only for copies of the same row, stay or image.
    contents: Sequence[Hashable]
    # A key for the patient or slide that each one comes from.
    patients: Sequence[str]
    # What the user calls those keys, such as "MRN". It is empty if the set has none.
    patient_heading: str


def apart_from_test(
    training: Identities, test: Identities, noun: str, progress: Progress, advice: str = ""
) -> Flags:
    """Returns which of the training items have neither a copy nor a patient in the test set.

    Training on the others would flatter the figures, so a notice says that they are left out.
    `noun` is what the messages call the items, in the plural, and `advice` is added to them.
    """
    if training.patient_heading and not test.patient_heading:
        progress.notice(
            f"The test {noun} have no {quoted(training.patient_heading)}, so their patients may "
            "also be in training, which would flatter the figures: add that column if they can be."
        )
    same_patient = _found_in(training.patients, test.patients)
    shared = same_patient | _found_in(training.contents, test.contents)
    overlap = "are also in the test set"
    if same_patient.any():
        overlap += f", or share their {training.patient_heading} with it"
    if shared.all():
        raise InputError(
            f"All the training {noun} {overlap}, which would flatter the figures: "
            f"test on other {noun}.{advice}"
        )
    if shared.any():
        progress.notice(f"Left out {shared.sum():,} training {noun} that {overlap}.{advice}")
    return ~shared


def _found_in(keys: Sequence[Hashable], others: Sequence[Hashable]) -> Flags:
    known = set(others) - {""}
    return np.array([key in known for key in keys], bool)
