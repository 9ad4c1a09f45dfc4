"""The queue's SQLite file: its format, and transactions that survive a power cut."""

import fcntl
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labwatt.core.errors import InputError

FORMAT_VERSION = 2
QUEUE_FILE = "queue.sqlite"
# Storing an ordinary message and its answer writes less than this.
_TRIAL_BYTES = 256 << 10
# This many changed rows make a log of a few megabytes.
_CHANGES_PER_CHECKPOINT = 600
# The file's header has this application id for as long as it is incomplete without its log.
_NEEDS_ITS_LOG = 0x4C576C67
_SETTINGS = (
    *("synchronous = FULL", "secure_delete = ON"),
    # `Database.checkpoint` does this instead.
    "wal_autocheckpoint = 0",
    # `Backlog` needs these: its count stays off the disk, and sees the rows that REPLACE deletes.
    *("temp_store = MEMORY", "recursive_triggers = ON"),
)

_VERSION_1 = """
-- A digest of every message that was taken in. Never purged, so that a resend is always known.
CREATE TABLE received (digest TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE accessions (
    key TEXT PRIMARY KEY,
    task TEXT NOT NULL,
    cases TEXT NOT NULL,              -- JSON of an Accession
    revision INTEGER NOT NULL,
    changed REAL NOT NULL,            -- Unix time, like the other times
    due REAL,                         -- when to judge it next
    awaits_gateway INTEGER NOT NULL,
    purged INTEGER NOT NULL
);
CREATE INDEX accessions_due ON accessions (due) WHERE due IS NOT NULL;
CREATE INDEX accessions_parked ON accessions (task, changed) WHERE awaits_gateway;
CREATE INDEX accessions_held ON accessions (changed) WHERE NOT purged;

CREATE TABLE answers (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    control_id TEXT NOT NULL UNIQUE,
    key TEXT NOT NULL,
    position INTEGER NOT NULL,        -- of its case in the accession
    state TEXT NOT NULL,
    changed REAL NOT NULL,
    next_try REAL NOT NULL,
    message BLOB,                     -- none in a silent trial
    rejection TEXT NOT NULL,
    created REAL NOT NULL,
    accession TEXT NOT NULL,
    task TEXT NOT NULL,
    kind TEXT NOT NULL,
    label TEXT,
    probability REAL,
    model TEXT,
    version TEXT,
    reason TEXT NOT NULL
);
CREATE INDEX answers_by_state ON answers (state, number);
CREATE INDEX answers_by_key ON answers (key, number);
"""
# These are separate statements, so that a migration can run them within its own transaction.
ADDED_IN_VERSION_2 = (
    # This finds accessions by the digest of a patient, placer or filler number.
    "CREATE TABLE mentions (digest TEXT, key TEXT, PRIMARY KEY (digest, key)) WITHOUT ROWID",
    # This holds each recent PatientUpdate and Cancellation as JSON, under each number in it.
    "CREATE TABLE recent_news (digest TEXT NOT NULL, news TEXT NOT NULL, changed REAL)",
    "CREATE INDEX recent_news_by_digest ON recent_news (digest)",
    # This counts how often in a row the LIS has rejected the answer with a transient error.
    "ALTER TABLE answers ADD COLUMN setbacks INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX answers_to_retry ON answers (next_try) WHERE setbacks",
    # This is the gateway's id of the call behind the answer, and whether the audit log has been
    # told that the LIS does not have it.
    "ALTER TABLE answers ADD COLUMN request_id TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE answers ADD COLUMN noted_as_not_given INTEGER NOT NULL DEFAULT 0",
    # An operator has had the answer sent again after the LIS accepted it.
    "ALTER TABLE answers ADD COLUMN was_delivered INTEGER NOT NULL DEFAULT 0",
    # This is what the scorer last found the accession to be waiting for.
    "ALTER TABLE accessions ADD COLUMN waits_for TEXT NOT NULL DEFAULT ''",
    # These hold each message as it came, and the accessions that it was about.
    "CREATE TABLE messages (number INTEGER PRIMARY KEY, received REAL, data BLOB NOT NULL)",
    "CREATE TABLE message_keys (number INTEGER, key TEXT, PRIMARY KEY (number, key)) WITHOUT ROWID",
    # This holds each `Note` for the audit log, as protobuf.
    "CREATE TABLE notes (number INTEGER PRIMARY KEY, key TEXT NOT NULL, task TEXT NOT NULL,"
    " created REAL NOT NULL, note BLOB NOT NULL, audited INTEGER NOT NULL DEFAULT 0)",
    "CREATE INDEX notes_to_audit ON notes (task, number) WHERE NOT audited",
    # This holds a sentence for each `Trouble` that lasts.
    "CREATE TABLE troubles (name TEXT PRIMARY KEY, sentence TEXT NOT NULL) WITHOUT ROWID",
    "PRAGMA user_version = 2",
)


class Database:
    """A thread-safe connection to the queue, which is in memory if no folder is given.

    A new file gets the current format. An older file is left as it is, for `migration` to update.
    """

    def __init__(self, folder: Path | None) -> None:
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / QUEUE_FILE).touch(0o600)
        path = folder / QUEUE_FILE if folder else ":memory:"
        self._folder = folder
        self._lock = threading.Lock()
        self._has_failed = False
        self._changes_at_checkpoint = 0
        # Connecting makes a log, so this must be known first.
        lacks_log = bool(folder and _lacks_log(folder))
        try:
            self._sql = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._sql.row_factory = sqlite3.Row
            found = self._sql.execute("PRAGMA user_version").fetchone()[0]
            if not 0 <= found <= FORMAT_VERSION:
                raise InputError(f"{path} has format version {found}: upgrade labwatt.")
            if lacks_log and (self._is_marked() or not found):
                self._sql.close()
                raise InputError(
                    f"{path} was copied from a running bridge without {QUEUE_FILE}-wal, which has "
                    "its latest messages: put that file beside it, or move it away and use "
                    "--restore. Make backups with --backup."
                )
            for setting in _SETTINGS:
                self._sql.execute(f"PRAGMA {setting}")
            if not found:
                additions = ";".join(ADDED_IN_VERSION_2)
                self._sql.executescript(f"BEGIN; {_VERSION_1} {additions}; COMMIT;")
            self._sql.execute("PRAGMA journal_mode = WAL")
            self._unmark()
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot be opened ({error}): restore it.") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Holds the write lock for a block, and commits unless the block raises."""
        try:
            with self._lock, self._sql:
                self._sql.execute("BEGIN IMMEDIATE")
                yield self._sql
        except sqlite3.Error:
            self._has_failed = True
            raise
        if self._sql.total_changes - self._changes_at_checkpoint > _CHANGES_PER_CHECKPOINT:
            with suppress(sqlite3.Error):  # The block is committed, and the log can grow meanwhile.
                self.checkpoint()

    @property
    def format_version(self) -> int:
        """The format that the file has now."""
        with self._lock:
            return int(self._sql.execute("PRAGMA user_version").fetchone()[0])

    def checkpoint(self, mode: str = "PASSIVE") -> None:
        """Moves the write-ahead log into the file, and marks the file as needing its log.

        The mark goes into the file, and its removal stays in the log. So it shows only in a copy of
        the file alone, and never in a backup that SQLite made, or after a crash or a stop.
        """
        with self._lock:
            self._changes_at_checkpoint = self._sql.total_changes
            self._sql.execute(f"PRAGMA application_id = {_NEEDS_ITS_LOG}")
            try:
                self._sql.execute(f"PRAGMA wal_checkpoint({mode})")
            finally:
                self._unmark()

    def _is_marked(self) -> bool:
        return bool(self._sql.execute("PRAGMA application_id").fetchone()[0] == _NEEDS_ITS_LOG)

    def _unmark(self) -> None:
        if self._is_marked():
            self._sql.execute("PRAGMA application_id = 0")

    def is_writable(self) -> bool:
        """Returns whether a message could be stored now.

        After a failure, or when the disk is nearly full, it finds out by writing. So it also sees
        a recovery while no message comes.
        """
        try:
            is_short = self._folder and shutil.disk_usage(self._folder).free < 4 * _TRIAL_BYTES
            if self._has_failed or is_short:
                with self.transaction() as sql:
                    sql.execute("INSERT INTO received VALUES (zeroblob(?))", [_TRIAL_BYTES])
                    sql.execute("DELETE FROM received WHERE digest = zeroblob(?)", [_TRIAL_BYTES])
                self._has_failed = False
        except (sqlite3.Error, OSError):
            return False
        return True

    def truncate_wal(self) -> None:
        """Empties the write-ahead log, which still holds the data of deleted rows."""
        self.checkpoint("TRUNCATE")

    def close(self) -> None:
        """Closes the connection once any transaction has ended."""
        with self._lock:
            with suppress(sqlite3.Error):  # A full disk may have left the mark in the log.
                self._unmark()
            self._sql.close()


def _lacks_log(folder: Path) -> bool:
    return (folder / QUEUE_FILE).stat().st_size > 0 and not (folder / f"{QUEUE_FILE}-wal").exists()


def is_in_use(folder: Path) -> bool:
    """Returns whether a bridge is running on the queue."""
    try:
        with locked_queue(folder):
            return False
    except InputError:
        return True


@contextmanager
def locked_queue(folder: Path) -> Iterator[None]:
    """Keeps other bridges off a queue, since two would send its answers out of order."""
    with (folder / "bridge.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another bridge uses {folder}: give each its own --queue.") from None
        yield
