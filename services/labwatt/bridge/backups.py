"""Backs the queue up, and restores it so that nothing stale reaches the LIS."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from labwatt.bridge.database import FORMAT_VERSION, QUEUE_FILE, Database, locked_queue
from labwatt.bridge.migration import migrate
from labwatt.bridge.outbox import LATER_ANSWER
from labwatt.bridge.troubles import Trouble, set_trouble
from labwatt.core.errors import InputError
from labwatt.core.formats import utc_time

# A backup's header has this application id, until a bridge has held the queue that it becomes.
_IS_A_BACKUP = 0x4C57626B


def back_up(folder: Path, target: Path) -> None:
    """Writes the queue, as it is at one moment, to a new file. The bridge may be running."""
    if target.exists():
        raise InputError(f"{target} exists already: name a new file.")
    if not target.parent.is_dir():
        raise InputError(f"There is no folder {target.parent}: make it first.")
    # Opening the queue refuses one that has lost its log.
    with closing(Database(folder)), _copy_of(folder / QUEUE_FILE, target.parent) as copy:
        _move(copy, target)


def restore(backup: Path, folder: Path, now: float) -> str:
    """Makes a queue from a backup, holds it, and returns what the operator must do next.

    The LIS may have had newer answers than any that the backup's values can give. So nothing is
    scored or sent from them until the operator says that the LIS has resent what came since.
    """
    if not backup.is_file():
        raise InputError(f"There is no file {backup}: name a file that --backup wrote.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked_queue(folder):
        if any(folder.glob(f"{QUEUE_FILE}*")):
            raise InputError(
                f"{folder} has a queue: move its {QUEUE_FILE}* away, or name another --queue."
            )
        with _copy_of(backup, folder) as copy:
            with closing(Database(copy.parent)) as database:
                migrate(database)
                with database.transaction() as sql:
                    sentence = _hold(sql, now)
            _move(copy, folder / QUEUE_FILE)
    return sentence


def hold_if_backup(database: Database, now: float) -> None:
    """Holds a queue that is a backup which was put in place by hand."""
    with database.transaction() as sql:
        if sql.execute("PRAGMA application_id").fetchone()[0] == _IS_A_BACKUP:
            _hold(sql, now)


def _hold(sql: sqlite3.Connection, now: float) -> str:
    last_change = sql.execute("SELECT max(changed) FROM accessions").fetchone()[0]
    since = f"since {utc_time(last_change)}" if last_change else "to this bridge"
    sentence = (
        f"The queue was restored at {utc_time(now)}, and only new withdrawals are sent: have the "
        f"LIS resend all that it has sent {since}, then run `labwatt bridge --resume`."
    )
    sql.execute("PRAGMA application_id = 0")
    sql.execute("DELETE FROM troubles")
    set_trouble(sql, Trouble.RESTORED, sentence)
    sql.execute(
        f"UPDATE answers SET state = CASE WHEN {LATER_ANSWER} THEN 'superseded' ELSE 'held' END"
        " WHERE state IN ('queued', 'rejected')"
    )
    # The scorer leaves these alone until they change or the hold ends. Even a retraction among them
    # may be stale, since a later report may have undone it.
    sql.execute("UPDATE accessions SET due = NULL, awaits_gateway = 1 WHERE due IS NOT NULL")
    return sentence


@contextmanager
def _copy_of(source: Path, near: Path) -> Iterator[Path]:
    """Yields a checked, private copy of a queue, which is alone in a new folder within `near`."""
    with tempfile.TemporaryDirectory(prefix=".copying-", dir=near) as folder:
        (copy := Path(folder) / QUEUE_FILE).touch(0o600)
        try:
            with (
                closing(sqlite3.connect(source, timeout=30)) as original,
                closing(sqlite3.connect(copy)) as sql,
            ):
                original.backup(sql)
                sql.execute("PRAGMA journal_mode = DELETE")
                sql.execute(f"PRAGMA application_id = {_IS_A_BACKUP}")
                _check(sql, source)
        except sqlite3.Error as error:
            raise InputError(f"{source} cannot be copied as a queue ({error}).") from None
        yield copy


def _check(sql: sqlite3.Connection, source: Path) -> None:
    version = sql.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(f"{source} has format version {version}: upgrade labwatt.")
    if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'accessions'").fetchone():
        raise InputError(f"{source} holds no queue: name a file that --backup wrote.")
    if sql.execute("PRAGMA quick_check").fetchone()[0] != "ok":
        raise InputError(f"{source} is damaged: use an earlier backup.")


def _move(copy: Path, target: Path) -> None:
    """Gives a finished copy its name, in a way that survives a power cut."""
    copy.rename(target)
    descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
