"""The options of a load test, apart from the pace, which is a `labwatt_loadtest.plan.Plan`."""

from pathlib import Path

from pydantic import Field

from labwatt.core.record import Record


class LoadOptions(Record, title="What to send"):
    """The task to call, the shape of each request, and where the report goes."""

    task: str = Field(description="The task to call.")
    batch: int = Field(1, ge=1, le=10_000, description="The number of specimens in each request.")
    packed: bool = Field(False, description="Send each batch as a matrix, not as named values.")
    compare: bool = Field(False, description="Apply the load to each model in turn.")
    html: Path | None = Field(None, description="Also write a report with plots to this file.")


class LimitOptions(Record, title="Limits, past which the exit status is 3"):
    """The figures that a run must meet to pass."""

    max_error_rate: float | None = Field(
        None, ge=0, le=1, description="The share of requests that may fail, such as 0.001 or 0."
    )
    max_p99_seconds: float | None = Field(
        None, gt=0, description="The highest 99th percentile of latency, such as 0.05."
    )
    min_requests_per_second: float | None = Field(
        None, gt=0, description="The lowest rate of answered requests."
    )
    max_energy_per_request: str | None = Field(
        None, description="The most energy above idle for each request, such as 2mJ."
    )
