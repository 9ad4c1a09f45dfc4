"""Logs and counts the calls that fail before a method has them, such as a stranger's."""

import logging
import threading
import time
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from labwatt.core.errors import OverloadedError
from labwatt.service.failures import FAILURE_STATUSES, failure_code

log = logging.getLogger(__name__)

# Anyone who can connect can be rejected, and must not be able to fill the disk with it.
_LOG_PAUSE_SECONDS = 1


class Rejections(Collector):
    """The calls that a server itself turned away. Any thread may use it."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(FAILURE_STATUSES, 0)
        self._next_log_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def note(self, error: Exception, transport: str, method: str) -> None:
        """Counts a rejection, and logs at most one a second for each reason.

        The error's message may quote the caller's data, so it is left out.
        """
        status, reason = failure_code(error)
        now = time.monotonic()
        with self._lock:
            self._counts[status] += 1
            if isinstance(error, OverloadedError) or now < self._next_log_at.get(reason, 0):
                return
            self._next_log_at[reason] = now + _LOG_PAUSE_SECONDS
        details = {"transport": transport, "method": method, "reason": reason}
        log.warning("Call rejected", extra=details)

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(
            "labwatt_rejected_calls", "Calls that failed outside the pipeline.", labels=["code"]
        )
        for status, calls in self._counts.items():
            family.add_metric([status], calls)
        yield family
