"""Writes the audit log: a line of JSON for each call, in a file for each process and day."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Self

from labwatt.core.background import repeating_in_thread
from labwatt.core.errors import InputError, UnavailableError
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.entry import entries_json
from labwatt.gateway.audit.file import AuditFile
from labwatt.gateway.audit.keys import current_key, first_key
from labwatt.gateway.audit.notes import AuditedNote, note_json
from labwatt.gateway.audit.settings import FILE_PATTERN, AuditSettings
from labwatt.gateway.drift.counter import DriftCounter
from labwatt.gateway.drift.files import COUNTS_PATTERN

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 1
_DAY_SECONDS = 86_400


class AuditLog:
    """Writes each call's line before its answer leaves.

    While it is entered, a thread syncs the file, starts a new one each day, and recovers from
    faults. It also saves the counts for drift, which are kept for as long as the log.
    """

    def __init__(self, settings: AuditSettings) -> None:
        self._settings = settings
        self._key_file = settings.key_file
        self._key_path = os.fsencode(self._key_file)
        self._lock = threading.Lock()
        self._upkeep = ExitStack()
        self.drift = DriftCounter(settings.folder)
        # While this is set, it says why no answer may leave.
        self.problem: str | None = None
        try:
            self._make_folder()
            self._key = first_key(settings)
            self._file = self._open()
        except OSError as error:
            raise InputError(f"{self._describe(error)}.") from None

    def __enter__(self) -> Self:
        self._upkeep.enter_context(
            repeating_in_thread(self._maintain, _UPKEEP_SECONDS, name="audit")
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._upkeep.close()
        # The key may have been deleted or replaced since `_maintain` last looked.
        with suppress(InputError, OSError):
            current_key(self._settings, self._key)
        self._file.close()
        self.drift.settle(is_last=True)

    def record(self, answers: Sequence[AnsweredCall]) -> None:
        """Writes a line for each call of a group, or raises `UnavailableError` so none leaves."""
        key = self._key
        self._append(entries_json(answers, key), key)

    def record_notes(self, notes: Iterable[AuditedNote]) -> None:
        """Writes a line for each of a caller's notes, or raises `UnavailableError`."""
        key = self._key
        self._append([note_json(note, key) for note in notes], key)

    def _append(self, entries: list[bytes], key: DigestKey) -> None:
        with self._lock:
            if self.problem is None:
                try:
                    if not os.access(self._key_path, os.F_OK):
                        raise FileNotFoundError(0, "its key is missing", self._settings.key_file)
                    self._file.append(entries, key)
                    return
                except OSError as error:
                    self._fail(error)
            raise UnavailableError(self.problem)

    def _maintain(self) -> None:
        try:
            self._file.sync()
            is_old = self._file.age_seconds > _DAY_SECONDS
            needs_new_file = self.problem or is_old or not self._file.is_in_place()
            if needs_new_file or not self._is_key_unchanged():
                self._make_folder()
                self._key = current_key(self._settings, self._key)
            if needs_new_file:
                self._rotate()
        except (InputError, OSError) as error:
            self._fail(error)
        self.drift.settle()

    def _is_key_unchanged(self) -> bool:
        try:
            return self._key_file.read_bytes().strip() == self._key.secret
        except OSError:
            return False

    def _rotate(self) -> None:
        """Moves to a new file, each day and after a fault, which the old chain may not survive."""
        file = self._open()
        with self._lock:
            old, self._file, self.problem = self._file, file, None
        old.close()

    def _make_folder(self) -> None:
        self._settings.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _open(self) -> AuditFile:
        self._delete_expired()
        return AuditFile(self._settings.folder)

    def _delete_expired(self) -> None:
        if (days := self._settings.audit_retention_days) is None:
            return
        expiry = time.time() - days * _DAY_SECONDS
        folder = self._settings.folder
        for path in (*folder.glob(FILE_PATTERN), *folder.glob(COUNTS_PATTERN)):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < expiry:
                    path.unlink()

    def _fail(self, error: InputError | OSError) -> None:
        description = self._describe(error)
        if self.problem is None:
            log.error("The audit log cannot be written", extra={"problem": description})
        self.problem = f"{description}. No answer leaves until it can be written."

    def _describe(self, error: InputError | OSError) -> str:
        failure = f"The audit log in {self._settings.folder} cannot be written"
        if isinstance(error, InputError):
            return f"{failure}. {str(error).removesuffix('.')}"
        if str(error.filename) == str(self._settings.key_file):
            return f"{failure} ({error.strerror}): restore its key, {error.filename}"
        return (
            f"{failure} ({error.strerror}): "
            "check its free space and permissions, or choose another --audit-dir"
        )
