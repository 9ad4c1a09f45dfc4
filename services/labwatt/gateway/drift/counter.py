"""Counts the values of scored specimens, away from the calls' own path."""

import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from itertools import zip_longest
from pathlib import Path

import numpy as np

from labwatt.bundle.bundle import BundleId
from labwatt.core.arrays import Matrix
from labwatt.gateway.drift.files import DayCounts
from labwatt.gateway.kinds.kind import Reading
from labwatt.gateway.purpose import Purpose
from labwatt.gateway.version import ServedVersion
from labwatt.lab.bins import BinCounter, edges_of

log = logging.getLogger(__name__)

# A file never gains fewer specimens than this at once, nor a field fewer values. The audit log says
# whose specimens were scored and what they lacked, so a count of one would give its value away.
FEWEST_SAVED = 10
_SAVE_SECONDS = 10
# A load test is counted so that it measures all the work of a real call, but is never saved.
_COUNTED_PURPOSES = (Purpose.CARE, Purpose.LOAD_TEST)
# A version's calls are counted up to this many values in a burst, and then this many each second.
# That bounds the memory and the work, and still leaves far more specimens than a judgement needs.
_BURST_VALUES, _VALUES_A_SECOND = 2**20, 2**16


class _Tally:
    """What one process has counted for one version."""

    def __init__(self, version: ServedVersion) -> None:
        self._bundle = version.id
        self._names = [field.name for field in version.kind.drift_fields]
        self._edges = [edges_of(field) for field in version.kind.drift_fields]
        self._writer = secrets.token_hex(6)
        self._saved: DayCounts | None = None
        # The counts of the fields that had too few values to be saved with their specimens.
        self._held_back: dict[str, Sequence[int]] = {}
        self.saved_at = 0.0
        self.unsaved = BinCounter(self._edges)

    def save(self, audit_folder: Path, day: date) -> None:
        """Adds the unsaved counts to the day's file. If that fails, they stay unsaved."""
        held_back: dict[str, Sequence[int]] = {}
        by_field, specimens = {}, self.unsaved.specimens
        for name, (*in_bins, gaps) in zip(self._names, self.unsaved.counts(), strict=True):
            values = _added(in_bins, self._held_back.get(name, ()))
            if sum(values) < FEWEST_SAVED:
                held_back[name], values = values, (0,) * len(values)
            by_field[name] = (*values, gaps)
        if self._saved and self._saved.day == day:
            specimens += self._saved.specimens
            for name, earlier in self._saved.counts_by_field.items():
                by_field[name] = _added(earlier, by_field[name])
        elif self._saved:
            # A clock that is put back must not lead to a day's file being written over.
            self._writer = secrets.token_hex(6)
        task, version, sha256 = self._bundle
        counts = DayCounts(
            task=task,
            version=version,
            bundle_sha256=sha256,
            day=day,
            specimens=specimens,
            counts_by_field=by_field,
        )
        counts.save(audit_folder, self._writer)
        self._saved, self._held_back, self.unsaved = counts, held_back, BinCounter(self._edges)


def _added(one: Sequence[int], other: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(sum, zip_longest(one, other, fillvalue=0)))


class _Waiting:
    __slots__ = ("matrices", "room_values")

    def __init__(self) -> None:
        self.matrices: list[Matrix] = []
        self.room_values = _BURST_VALUES


class DriftCounter:
    """Keeps the daily counts of each table task's values. Any thread may call `note`.

    A call only leaves its matrix here. The audit log's thread, which wakes every second anyway,
    bins what has gathered and saves it.
    """

    def __init__(self, audit_folder: Path, clock: Callable[[], float] = time.time) -> None:
        self.audit_folder = audit_folder
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: defaultdict[tuple[ServedVersion, Purpose], _Waiting] = defaultdict(_Waiting)
        self._tallies: dict[tuple[BundleId, Purpose], _Tally] = {}
        self._is_failing = False

    def note(self, version: ServedVersion, purpose: Purpose, reading: Reading) -> None:
        """Keeps a group's scored specimens, to be counted later."""
        if purpose in _COUNTED_PURPOSES and version.kind.drift_fields and reading.tensors:
            features = reading.tensors["features"]
            with self._lock:
                waiting = self._waiting[version, purpose]
                if waiting.room_values > 0:
                    waiting.room_values -= features.size
                    waiting.matrices.append(features)

    def settle(self, is_last: bool = False) -> None:
        """Bins the specimens that have gathered, and saves the counts that are due.

        Counts that cannot be saved are kept for the next try, and never stop an answer.
        """
        now = self._clock()
        for (version, purpose), matrices in self._take_gathered().items():
            key = version.id, purpose
            if key not in self._tallies:
                self._tallies[key] = _Tally(version)
            self._tallies[key].unsaved.add(np.concatenate(matrices))
        for (_, purpose), tally in self._tallies.items():
            is_due = is_last or abs(now - tally.saved_at) >= _SAVE_SECONDS
            if purpose is Purpose.CARE and is_due and tally.unsaved.specimens >= FEWEST_SAVED:
                self._save(tally, now)

    def _take_gathered(self) -> dict[tuple[ServedVersion, Purpose], list[Matrix]]:
        """Returns the matrices that are waiting, and makes room for another second's."""
        gathered = {}
        with self._lock:
            for key, waiting in list(self._waiting.items()):
                if waiting.matrices:
                    gathered[key], waiting.matrices = waiting.matrices, []
                # One huge call must not keep the later ones from being counted.
                waiting.room_values = max(waiting.room_values, 0) + _VALUES_A_SECOND
                if waiting.room_values >= _BURST_VALUES:
                    del self._waiting[key]
        return gathered

    def _save(self, tally: _Tally, now: float) -> None:
        tally.saved_at = now
        try:
            tally.save(self.audit_folder, datetime.fromtimestamp(now, UTC).date())
        except OSError as error:
            if not self._is_failing:
                log.error("The counts for drift cannot be saved", extra={"problem": str(error)})
            self._is_failing = True
        else:
            self._is_failing = False
