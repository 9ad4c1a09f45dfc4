"""Structured logs: a JSON object per line, on standard error."""

import logging
import traceback
from datetime import UTC, datetime

import orjson

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message"}


class _JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
        } | {key: value for key, value in vars(record).items() if key not in _STANDARD_ATTRIBUTES}
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a lab value, so only its type and place are kept.
            entry["exception"] = record.exc_info[0].__name__
            entry["traceback"] = traceback.format_tb(record.exc_info[2])
        return orjson.dumps(entry, default=str).decode()


def configure_logs(service: str) -> None:
    """Sends this process's logs to standard error as JSON. A call's `extra` becomes keys."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter(service))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("labwatt").setLevel(logging.INFO)
