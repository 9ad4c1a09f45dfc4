"""An operator's commands on the bridge's queue, which work whether or not it is running."""

import getpass
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from labwatt.bridge import backups, inspection, interventions
from labwatt.bridge.clock import Clock
from labwatt.bridge.database import FORMAT_VERSION, QUEUE_FILE, Database, is_in_use, locked_queue
from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.interventions import Signature
from labwatt.bridge.migration import migrate
from labwatt.bridge.outbox import LISTED_COLUMNS, Outbox
from labwatt.core.errors import InputError
from labwatt.workflows.csv_text import csv_cell


def status(queue: Path) -> list[str]:
    """Returns lines that say what is wrong, what waits, and why."""
    with _transaction(queue) as sql:
        return list(inspection.status_lines(sql, is_in_use(queue)))


def find(queue: Path, number: str, with_hl7: bool) -> list[str]:
    """Returns lines that tell an accession's history."""
    with _transaction(queue) as sql:
        return list(inspection.history_lines(sql, number.strip(), with_hl7))


def withdraw(queue: Path, control_id: str, by: str | None, reason: str | None) -> str:
    """Withdraws a prediction, and returns a sentence that says what follows."""
    if not (reason and reason.strip()):
        raise InputError("A withdrawal goes on record: say why with --reason.")
    with _transaction(queue) as sql:
        interventions.withdraw(sql, control_id, _signature(by, reason))
    return f"Withdrew {control_id}.{_unless_running(queue)}"


def resend(queue: Path, control_id: str, by: str | None, reason: str | None) -> str:
    """Has an answer sent again, or `all` rejected ones, and returns a sentence that says so."""
    signature = _signature(by, reason)
    with _transaction(queue, may_migrate=True) as sql:
        if control_id == "all":
            return f"Queued {interventions.resend_rejected(sql, signature):,} again."
        if not interventions.resend(sql, control_id, signature):
            return "Queued 1 again."
    return f"Undid the withdrawal, so the specimen is scored again.{_unless_running(queue)}"


def back_up(queue: Path, file: Path) -> str:
    """Writes a backup, and returns a sentence that says so."""
    _require_queue(queue)
    backups.back_up(queue, file)
    return f"Wrote {file}. It holds patients' results, so keep it as safe as the queue."


def restore(queue: Path, file: Path) -> str:
    """Makes a queue from a backup, and returns what the operator must do next."""
    return backups.restore(file, queue, Clock().now())


def resume(queue: Path) -> str:
    """Ends the hold on a restored queue, and returns a sentence that says so."""
    with _transaction(queue) as sql:
        interventions.resume(sql)
    return f"The queue is no longer held.{_unless_running(queue)}"


def answers_as_csv_rows(queue: Path, state: DeliveryState) -> list[list[str]]:
    """Returns a header, and a row for each answer in this state. A sender's text is made safe."""
    _require_queue(queue)
    with closing(Database(queue)) as database:
        answers = Outbox(database).listed(state)
    rows = [list(LISTED_COLUMNS)]
    for answer in answers:
        created = datetime.fromtimestamp(answer["created"], UTC)
        answer["created"] = created.isoformat(timespec="seconds")
        rows.append(["" if value is None else csv_cell(value) for value in answer.values()])
    return rows


def _signature(by: str | None, reason: str | None) -> Signature:
    """Names the login as well as the person, since anybody can type a name."""
    try:
        login = os.getenv("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        login = f"uid {os.getuid()}"
    return Signature(f"{by} ({login})" if by else login, reason or "", Clock().now())


def _unless_running(queue: Path) -> str:
    return "" if is_in_use(queue) else " The LIS is told once the bridge is started."


def _require_queue(queue: Path) -> None:
    if not (queue / QUEUE_FILE).exists():
        raise InputError(f"{queue} holds no queue: name the bridge's --queue.")


@contextmanager
def _transaction(queue: Path, may_migrate: bool = False) -> Iterator[sqlite3.Connection]:
    _require_queue(queue)
    with closing(Database(queue)) as database:
        if database.format_version < FORMAT_VERSION:
            if is_in_use(queue) or not may_migrate:
                raise InputError(f"{queue} is an older labwatt's: start this one's bridge on it.")
            with locked_queue(queue):
                migrate(database)
        try:
            with database.transaction() as sql:
                yield sql
        except sqlite3.Error as error:
            raise InputError(f"{queue} cannot be used ({error}): check its disk.") from None
