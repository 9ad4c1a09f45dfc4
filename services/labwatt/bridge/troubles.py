"""Keeps what is wrong with the bridge in its queue, where `--status` can read it."""

import sqlite3
from enum import StrEnum, auto


class Trouble(StrEnum):
    """The things that can be wrong. Each has at most one sentence at a time."""

    # Unlike the others, this one outlasts a restart. It holds predictions back.
    RESTORED = auto()
    CONFIGURATION = auto()
    GATEWAY = auto()
    LIS = auto()
    AUDIT = auto()


def set_trouble(sql: sqlite3.Connection, trouble: Trouble, sentence: str | None) -> None:
    """Records a trouble, or with no sentence its end."""
    if sentence:
        sql.execute("REPLACE INTO troubles VALUES (?, ?)", [trouble, sentence])
    else:
        sql.execute("DELETE FROM troubles WHERE name = ?", [trouble])


def read_troubles(sql: sqlite3.Connection) -> dict[str, str]:
    """Returns the sentence of each trouble that lasts."""
    return dict(sql.execute("SELECT name, sentence FROM troubles"))
