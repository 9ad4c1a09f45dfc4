"""Estimates the CPU time that requests cause but cannot time themselves, mostly gRPC's own."""

import math

from labwatt.energy.host import Host

_INTERVAL_SECONDS = 0.05
# An interval closes early once it has charged more than this, and than all that the average holds.
_LEAST_BURST_SECONDS = 0.005
_MEMORY_SECONDS = 0.1
# However far apart the requests are, the average covers at least this many.
_MEMORY_REQUESTS = 4
# Until overhead has been measured, assume what a small unary call costs in Python's gRPC.
_FIRST_GUESS_SECONDS = 0.0001
# Charge a request at most this much overhead plus its own CPU time. Treat the rest as background
# work.
_MAX_SECONDS_PER_REQUEST = 0.003
# Receipts make up for the errors of earlier ones, by up to this share of their own overhead.
_MAX_CORRECTION = 0.25
# What cannot be made up in this many spans of the average is forgotten.
_SPANS_TO_CORRECT = 4
# The first intervals' errors come from the first guess, for which no caller should pay.
_INTERVALS_UNCORRECTED = 4


class Overhead:
    """A moving average of the process's CPU time that no request claimed, for each request.

    Calls of `share` and `set_aside` take turns, and only the accountant's thread calls
    `exclude_background`. No number is written by both sides, so they need no lock between them.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._now = host.now
        self._per_request = self._recent_seconds = _FIRST_GUESS_SECONDS
        self._recent_requests = 1.0
        # This is the overhead that was measured but not charged. It is negative after an excess.
        self._owed_seconds = 0.0
        self._intervals = 0
        self._requests = 0
        self._claimed_seconds = 0.0
        self._excluded_seconds = 0.0
        self._set_aside_seconds = 0.0
        self._opened_at = -math.inf
        self._opened_with = (0, 0.0, 0.0)
        self._ticked_with = (0, host.process_cpu_seconds(), 0.0)
        # The first interval holds the start-up.
        self._disturbed_until = host.now()

    def share(self, claimed_seconds: float, requests: int) -> float:
        """Counts requests that together timed this much CPU, and returns the overhead of each."""
        self._requests += requests
        self._claimed_seconds += claimed_seconds
        now = self._now()
        # When a burst follows rare calls, the average is far too high, and must not wait to fall.
        charged_seconds = (self._requests - self._opened_with[0]) * self._per_request
        is_burst = charged_seconds > max(self._recent_seconds, _LEAST_BURST_SECONDS)
        if is_burst or now - self._opened_at >= _INTERVAL_SECONDS:
            self._close_interval(now)
        return self._per_request

    def set_aside(self, cpu_seconds: float) -> None:
        """Leaves out some CPU time that was spent among the requests, but for none of them."""
        self._set_aside_seconds += cpu_seconds

    def ignore_until(self, seconds: float) -> None:
        """Learns nothing from an interval that opens before this time on the host's clock."""
        self._disturbed_until = seconds

    def exclude_background(self) -> None:
        """Leaves out the calling thread's CPU time, and all of a tick that had no request."""
        requests, process, thread = self._ticked_with
        self._ticked_with = self._requests, self._cpu_seconds(), self._host.thread_cpu_seconds()
        requests_now, process_now, thread_now = self._ticked_with
        if requests_now == requests:
            self._excluded_seconds += process_now - process
        else:
            self._excluded_seconds += thread_now - thread

    def _cpu_seconds(self) -> float:
        return self._host.process_cpu_seconds() - self._set_aside_seconds

    def _close_interval(self, now: float) -> None:
        billable = self._cpu_seconds() - self._excluded_seconds
        totals = self._requests, self._claimed_seconds, billable
        if self._opened_at >= self._disturbed_until:
            requests, claimed, spent = (
                after - before for after, before in zip(totals, self._opened_with, strict=True)
            )
            unclaimed = min(spent - claimed, requests * _MAX_SECONDS_PER_REQUEST + claimed)
            # An interval that closed early ages the average as much as a whole one.
            age_seconds = max(now - self._opened_at, _INTERVAL_SECONDS)
            kept = max(
                math.exp(-age_seconds / _MEMORY_SECONDS),
                min(1.0, (_MEMORY_REQUESTS - 1) / self._recent_requests),
            )
            self._recent_seconds = max(0.0, kept * self._recent_seconds + unclaimed)
            self._recent_requests = kept * self._recent_requests + requests
            correction = self._correction(unclaimed - requests * self._per_request)
            self._per_request = (self._recent_seconds + correction) / self._recent_requests
        self._opened_at, self._opened_with = now, totals

    def _correction(self, missed_seconds: float) -> float:
        """Returns what to add to the recent overhead, given what the last receipts fell short by.

        The average lags behind the size of the groups, so alone it would not add up to the total.
        """
        self._intervals += 1
        if self._intervals <= _INTERVALS_UNCORRECTED:
            return 0.0
        most = _MAX_CORRECTION * self._recent_seconds
        limit = _SPANS_TO_CORRECT * most
        self._owed_seconds = min(max(self._owed_seconds + missed_seconds, -limit), limit)
        return min(max(self._owed_seconds, -most), most)
