"""Joins stays with their outcomes, and reads them as a server would."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Integers
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import outcomes_by_id
from labwatt.files.stays.reader import Stay, read_stays
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Schema, Target
from labwatt.series.history import History
from labwatt.series.reader import HistoryReader, PatientChart
from labwatt.training.folds import deal_folds
from labwatt.training.overlap import Identities
from labwatt.training.patients import linked, with_a_patient
from labwatt.training.schema.target import learn_target
from labwatt.training.series.patients import Patients, find_patients, hash_of_stay

HELD_OUT_ONE_IN = 5
# Shorter histories can be equal by chance, so they count as copies only if their ids match too.
_LEAST_READINGS_OF_A_COPY = 10


@dataclass(frozen=True)
class Cohort:
    """Stays that have an outcome, and whose they are."""

    stays: Sequence[Stay]
    outcomes: Integers
    target: Target
    patients: Patients

    def take(self, chosen: Flags) -> "Cohort":
        """Returns only the chosen stays."""
        stays = list(compress(self.stays, chosen))
        return replace(self, stays=stays, outcomes=self.outcomes[chosen])

    @cached_property
    def hashes(self) -> list[int]:
        """A hash of each stay's readings."""
        return list(map(hash_of_stay, self.stays))

    @cached_property
    def groups(self) -> Integers:
        """A number for each stay, which it shares with its copies and its patient's others."""
        return linked(self._patient_keys, self._copy_keys)

    @property
    def identities(self) -> Identities:
        """What shows that one of these stays is also in another cohort."""
        return Identities(self._copy_keys, self._patient_keys, self.patients.column)

    @property
    def _patient_keys(self) -> list[str]:
        return [self.patients.keys[stay.id] for stay in self.stays]

    @property
    def _copy_keys(self) -> list[str]:
        keys = []
        for stay, digest in zip(self.stays, self.hashes, strict=True):
            is_long = _readings_in(stay) >= _LEAST_READINGS_OF_A_COPY
            keys.append(str(digest) if is_long else f"{digest} {stay.id}")
        return keys

    def split(self, seed: int = 0) -> tuple["Cohort", "Cohort"]:
        """Returns the stays to train on, and a stratified fifth to hold out."""
        held_out = deal_folds(self.outcomes, self.groups, HELD_OUT_ONE_IN, seed) == 0
        return self.take(~held_out), self.take(held_out)


def _readings_in(stay: Stay) -> int:
    return sum(isinstance(value, float) for _, value, _ in stay.values)


def read_cohort(
    path: TableSource,
    files: FileOptions,
    target: Target | str,
    positive: Sequence[str],
    progress: Progress,
    group: str | None = None,
) -> Cohort:
    """Reads the stays and their outcomes, and leaves out those without an outcome.

    `target` is the task's own, or the name of the column to learn it from. `group` names the column
    of patients' ids, which is otherwise looked for.
    """
    if files.outcomes is None:
        raise InputError("The stays need their outcomes: add --outcomes FILE, with a row per stay.")
    column = target if isinstance(target, str) else target.column
    progress.step(f"Reading {path}")
    stays = read_stays(path, files, progress.notice)
    words = outcomes_by_id(files.outcomes, stays[0].id_heading, column, files)
    # Sorting makes the same stays give the same models, however their files are arranged.
    stays.sort(key=lambda stay: stay.id)
    known = [stay for stay in stays if stay.id in words]
    if not words:
        raise InputError(f"{files.outcomes} has no outcome in {quoted(column)}: fill them in.")
    if not known:
        raise InputError(
            f"{files.outcomes} has ids such as {quoted(min(words))}, but none of those in {path}, "
            f"such as {quoted(stays[0].id)}: write them alike, in its first column."
        )
    if isinstance(target, str):
        target = learn_target(column, (words[stay.id] for stay in known), positive)
    if len(target.classes) > 2:
        raise InputError(
            f"An alarm is on or off, but {quoted(column)} has {len(target.classes)} classes: "
            "say with --positive which of them to warn of."
        )
    outcomes = {stay.id: target.class_of(words[stay.id]) for stay in known}
    labelled = [stay for stay in known if outcomes[stay.id] is not None]
    if unlabelled := len(stays) - len(labelled):
        progress.notice(f"Left out {unlabelled:,} of the stays in {path}: they have no outcome.")
    if not labelled:
        raise InputError(f"No stay in {path} has an outcome in {quoted(column)}: fill them in.")
    patients = find_patients(path, files, labelled, column, group)
    labels = np.array([outcomes[stay.id] for stay in labelled], int)
    cohort = Cohort(labelled, labels, target, patients)
    if not patients.column:
        return cohort
    keys = list(patients.keys.values())
    return cohort.take(with_a_patient(keys, patients.column, "stays", progress))


def check_outcomes(outcomes: Integers, target: Target, least: int, role: str) -> None:
    """Raises `InputError` unless each outcome has `least` stays. `role` names them."""
    counts = np.bincount(outcomes, minlength=2)
    if counts.min() < least:
        raise InputError(
            f"Only {counts.min()} of the {role} have the outcome "
            f"{quoted(target.classes[counts.argmin()])}: at least {least} are needed."
        )


@dataclass(frozen=True)
class Charts:
    """A cohort as a server would read it, with a chart or a refusal for each stay."""

    # These three have an entry for every stay.
    outcomes: Integers
    groups: Integers
    answered: Flags
    # Only the stays that were not refused have a chart.
    charts: list[PatientChart]
    refusals: dict[str, Refusal]

    @classmethod
    def read(cls, cohort: Cohort, reader: HistoryReader) -> "Charts":
        """Reads every stay of the cohort."""
        charts, refusals = [], {}
        for stay in cohort.stays:
            try:
                charts.append(reader.read(stay.hours, stay.values))
            except Refusal as refusal:
                refusals[stay.id] = refusal
        answered = np.array([stay.id not in refusals for stay in cohort.stays], bool)
        return cls(cohort.outcomes, cohort.groups, answered, charts, refusals)

    @property
    def histories(self) -> list[History]:
        """The histories of the stays that were not refused."""
        return [chart.history for chart in self.charts]

    def by_stay(self, hourly: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
        """Spreads an array per history into an array per stay. A refused stay's is empty."""
        arrays = iter(hourly)
        return [next(arrays) if answered else np.empty(0, bool) for answered in self.answered]

    def notices(self, role: str) -> list[str]:
        """Returns a sentence for each kind of refusal, with the first stay that had it."""
        counts = Counter(refusal.code for refusal in self.refusals.values())
        notices = {}
        for stay_id, refusal in self.refusals.items():
            if refusal.code not in notices:
                notices[refusal.code] = (
                    f"Refused {counts[refusal.code]:,} of the {role}, such as {quoted(stay_id)}: "
                    f"{refusal}"
                )
        return list(notices.values())

    def stays_with_dropped_readings(self) -> Counter[str]:
        """Counts, for each field, the stays in which a reading of it was dropped."""
        return Counter(name for chart in self.charts for name in chart.dropped)

    def with_extreme_rates(self, schema: Schema) -> Schema:
        """Returns the schema with extreme values counted per history, as a server counts them."""
        stays = Counter(name for chart in self.charts for name in chart.extreme)
        fields = tuple(
            field.model_copy(update={"extreme_rate": stays[field.name] / len(self.charts)})
            for field in schema.fields
        )
        return schema.model_copy(update={"fields": fields})
