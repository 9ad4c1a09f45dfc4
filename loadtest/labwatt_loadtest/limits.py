"""Thresholds that let a load test pass or fail a pipeline."""

from collections.abc import Callable
from dataclasses import dataclass

from labwatt.core import formats
from labwatt_loadtest.result import LoadResult


@dataclass(frozen=True)
class LoadLimits:
    """The figures that a run must meet. A limit of None is not checked."""

    max_error_rate: float | None = None
    max_p99_seconds: float | None = None
    min_requests_per_second: float | None = None
    max_joules_per_request: float | None = None

    def breaches(self, result: LoadResult) -> list[str]:
        """Returns a sentence for each limit that is not met, including any on an unknown figure."""
        if result.errors == result.requests:
            return ["No request was answered."]
        error_rate = result.errors / result.requests
        p99, joules = result.latency_p99_seconds, result.joules_per_request
        found = [
            _above("The error rate", error_rate, self.max_error_rate, lambda x: f"{100 * x:.3g}%"),
            _above("The 99th percentile of latency", p99, self.max_p99_seconds, formats.seconds),
            _above("The energy per request", joules, self.max_joules_per_request, formats.joules),
        ]
        throughput, least = result.requests_per_second, self.min_requests_per_second
        if least is not None and throughput < least:
            found.append(f"Throughput was {throughput:,.1f} requests a second, under {least:,g}.")
        return [sentence for sentence in found if sentence]


def _above(
    what: str, value: float | None, limit: float | None, show: Callable[[float], str]
) -> str:
    if limit is None:
        return ""
    if value is None:
        return f"{what} is unknown, so it cannot be held to {show(limit)}."
    return f"{what} was {show(value)}, over {show(limit)}." if value > limit else ""
