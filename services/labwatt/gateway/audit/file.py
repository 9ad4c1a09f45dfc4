"""The one file of the audit log that a process is appending to."""

import os
import secrets
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from labwatt.gateway.audit import chain
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.settings import CHAINED_SUFFIX


class AuditFile:
    """A new private file, with a chain of its own. Every failure is an `OSError`."""

    def __init__(self, folder: Path) -> None:
        started = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{socket.gethostname()}"
        self._path = folder / f"audit-{started}-{secrets.token_hex(4)}{CHAINED_SUFFIX}"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND
        self._descriptor = os.open(self._path, flags, 0o600)
        self._identity = os.fstat(self._descriptor)
        self._opened = time.monotonic()
        self._last_digest = chain.START
        self._size_bytes = 0
        self._is_synced = True
        try:
            # A full disk still creates files. A blank line shows that it takes bytes too.
            self._write(b"\n")
        except OSError:
            os.close(self._descriptor)
            self._path.unlink()
            raise

    @property
    def age_seconds(self) -> float:
        return time.monotonic() - self._opened

    def append(self, entries: Iterable[bytes], key: DigestKey) -> None:
        """Writes JSON objects as the next lines of the chain, either all of them or none."""
        # Writing to a deleted file succeeds, and so does writing to one that was emptied.
        state = os.fstat(self._descriptor)
        if state.st_nlink == 0 or state.st_size != self._size_bytes:
            raise OSError(0, "another program deleted or changed its file")
        lines, digest = chain.chained_lines(entries, self._last_digest, key)
        self._write(lines)
        self._last_digest, self._is_synced = digest, False

    def is_in_place(self) -> bool:
        """Says whether the file is still where it was made, and not moved, replaced or deleted."""
        try:
            return os.path.samestat(self._path.stat(), self._identity)
        except FileNotFoundError:
            return False

    def sync(self) -> None:
        """Puts what has been written on the disk."""
        if not self._is_synced:
            self._is_synced = True
            os.fsync(self._descriptor)

    def close(self) -> None:
        """Syncs the file if it can, and closes it."""
        with suppress(OSError):
            os.fsync(self._descriptor)
        os.close(self._descriptor)

    def _write(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError:
            # Half a line would look like tampering, and its answer never leaves.
            with suppress(OSError):
                os.ftruncate(self._descriptor, self._size_bytes)
            raise
        self._size_bytes += written
