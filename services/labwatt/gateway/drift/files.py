"""The files of daily counts: one for each task, version, day and process."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, ValidationError

from labwatt.bundle.bundle import BundleId
from labwatt.core.arrays import Integers
from labwatt.core.record import Record
from labwatt.evaluation.drift.rule import FEWEST_SPECIMENS
from labwatt.lab import schema
from labwatt.lab.bins import edges_of

# This is relative to the audit folder, and also matches a file that a crash left half-written.
COUNTS_PATTERN = "drift/*/*.json*"

_Count = Annotated[int, Field(ge=0, lt=2**40)]


class DayCounts(Record):
    """How the specimens that one process scored on one day fell into each field's bins."""

    format_version: Literal[1] = 1
    task: str
    version: str
    bundle_sha256: str
    # The day is in UTC, as the audit log's times are.
    day: date
    specimens: _Count
    # Each field's counts go from its lowest bin to its highest, and its gaps come last. They need
    # not add up to `specimens`, because a rare field's values wait until there are enough.
    counts_by_field: dict[str, tuple[_Count, ...]]

    @property
    def bundle(self) -> BundleId:
        return BundleId(self.task, self.version, self.bundle_sha256)

    def save(self, audit_folder: Path, writer: str) -> None:
        """Replaces the writer's file for this day by one rename, so that none is read half-made."""
        folder = task_folder(audit_folder, self.task)
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{self.day}-v{self.version}-{writer}.json"
        staged = path.with_suffix(".json.new")
        with open(staged, "w", encoding="utf-8", opener=_open_private) as file:
            file.write(self.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)


@dataclass
class VersionCounts:
    """One version's counts, added up over all processes."""

    fields: Sequence[schema.Field]
    # A day has its number of specimens, and then the counts of every field, end to end.
    counts_by_day: dict[date, Integers] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._sizes = [(each.name, len(edges_of(each)) + 2) for each in self.fields]

    @property
    def specimens_by_day(self) -> dict[date, int]:
        return {day: int(counts[0]) for day, counts in self.counts_by_day.items()}

    def thinly_counted(self) -> list[str]:
        """Names the fields of which most values were still held back when their process ended."""
        totals = np.sum(list(self.counts_by_day.values()), axis=0)
        names, start = [], 1
        for name, size in self._sizes:
            *in_bins, gaps = totals[start : start + size]
            start += size
            sent = totals[0] - gaps
            if sent >= FEWEST_SPECIMENS and 2 * sum(in_bins) < sent:
                names.append(name)
        return names

    def include(self, day: date) -> None:
        """Makes sure that a day is listed, even if nothing was counted on it."""
        if day not in self.counts_by_day:
            self.counts_by_day[day] = np.zeros(1 + sum(size for _, size in self._sizes), np.int64)

    def add(self, counted: DayCounts) -> bool:
        """Adds one file's counts, or returns False if they do not fit the version's bins."""
        by_field = counted.counts_by_field
        if [(name, len(counts)) for name, counts in by_field.items()] != self._sizes:
            return False
        if any(counts[-1] > counted.specimens for counts in by_field.values()):
            return False
        self.include(counted.day)
        row = chain([counted.specimens], *by_field.values())
        self.counts_by_day[counted.day] += np.fromiter(row, np.int64)
        return True


def count_files(audit_folder: Path, task: str, first: date, last: date) -> list[Path]:
    """Lists a task's files from one day to another. A folder that cannot be read is an error."""
    try:
        paths = list(task_folder(audit_folder, task).iterdir())
    except FileNotFoundError:
        return []
    start, end = first.isoformat(), last.isoformat()
    in_period = [path for path in paths if start <= path.name[: len(start)] <= end]
    return sorted(path for path in in_period if path.suffix == ".json")


def read_counts(path: Path) -> DayCounts | None:
    """Returns a file's counts, or None if it is unreadable, damaged or of a later format."""
    try:
        return DayCounts.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def task_folder(audit_folder: Path, task: str) -> Path:
    """Returns the folder that holds the counts of all of a task's versions."""
    return audit_folder / "drift" / task


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
