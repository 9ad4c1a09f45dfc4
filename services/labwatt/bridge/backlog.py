"""Keeps count of what waits in the queue, so that no message has to count it all."""

from labwatt.bridge.database import Database

# For each table: whether the row that is named in the braces counts towards `max_queued`.
_IS_WAITING = {
    "accessions": "({0}.awaits_gateway OR {0}.due IS NOT NULL)",
    "answers": "({0}.state IN ('queued', 'held', 'rejected'))",
}


class Backlog:
    """The number of accessions and answers that wait. A connection may have only one.

    Triggers keep the count, so it follows every change and every rollback. They are temporary, and
    so are no part of the file's format. They do not see an operator's command in another process,
    so after one of those everything is counted again.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._counted_version: int | None = None
        with database.transaction() as sql:
            sql.execute("CREATE TEMP TABLE backlog AS SELECT 0 AS size")
            for table, is_waiting in _IS_WAITING.items():
                new, old = is_waiting.format("new"), is_waiting.format("old")
                changes = {"INSERT": f"+ {new}", "UPDATE": f"+ {new} - {old}", "DELETE": f"- {old}"}
                for event, change in changes.items():
                    sql.execute(
                        f"CREATE TEMP TRIGGER count_{table}_{event} AFTER {event} ON main.{table}"
                        f" BEGIN UPDATE backlog SET size = size {change}; END"
                    )

    def size(self) -> int:
        """Returns the count, usually in a time that does not depend on it."""
        with self._database.transaction() as sql:
            # SQLite changes this number only when another connection commits.
            version = sql.execute("PRAGMA data_version").fetchone()[0]
            if version != self._counted_version:
                sql.execute("UPDATE backlog SET size = 0")
                for table, is_waiting in _IS_WAITING.items():
                    present = f"SELECT count(*) FROM {table} WHERE {is_waiting.format(table)}"
                    sql.execute(f"UPDATE backlog SET size = size + ({present})")
                self._counted_version = version
            size: int = sql.execute("SELECT size FROM backlog").fetchone()[0]
        return size
