"""Where a call's time went, and the log of the calls that were slow."""

import logging
import math
import threading
from collections.abc import Sequence

from labwatt.backends.backend import JobResult
from labwatt.gateway.group import Group
from labwatt.gateway.query import Query

log = logging.getLogger(__name__)

_LOG_PAUSE_SECONDS = 1


def seconds_by_stage(query: Query, group: Group, result: JobResult, now: float) -> dict[str, float]:
    """Divides the time from a call's arrival until `now`, when it was audited, among its stages."""
    running = group.ran_at - group.read_at
    model = min(result.model_seconds, running)
    return {
        "power_budget": query.held_seconds,
        "waiting": group.reading_from - query.call.received_at - query.held_seconds,
        "reading": group.read_at - group.reading_from,
        "backend": running - model,
        "model": model,
        "concluding": group.concluded_at - group.ran_at,
        "audit": now - group.concluded_at,
    }


class SlowCalls:
    """Logs at most one slow call a second, and says how many it has left out."""

    def __init__(self, threshold_seconds: float = math.inf) -> None:
        self.threshold_seconds = threshold_seconds
        self._lock = threading.Lock()
        self._next_log_at = 0.0
        self._unlogged = 0

    def note(self, group: Group, result: JobResult, now: float) -> None:
        """Logs a group's slowest call. A wait for the power budget does not make a call slow."""
        slow = self._slow_among(group.queries, now)
        if not slow:
            return
        with self._lock:
            if now < self._next_log_at:
                self._unlogged += len(slow)
                return
            unlogged, self._unlogged = self._unlogged + len(slow) - 1, 0
            self._next_log_at = now + _LOG_PAUSE_SECONDS
        query = min(slow, key=lambda each: each.call.received_at)
        stages = seconds_by_stage(query, group, result, now)
        details = {
            "request_id": query.request_id,
            "caller": query.call.caller.name,
            "task": query.task,
            "model": group.model.name,
            "seconds": round(now - query.call.received_at, 6),
            "seconds_by_stage": {stage: round(seconds, 6) for stage, seconds in stages.items()},
            "other_slow_calls": unlogged,
        }
        log.warning("Slow call", extra=details)

    def _slow_among(self, queries: Sequence[Query], now: float) -> list[Query]:
        latest = now - self.threshold_seconds
        return [each for each in queries if each.call.received_at + each.held_seconds < latest]
