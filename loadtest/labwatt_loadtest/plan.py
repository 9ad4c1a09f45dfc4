"""What load to apply."""

from typing import Self

from pydantic import Field, model_validator

from labwatt.core.record import Record

MAX_IN_FLIGHT = 1000
_DEFAULT_CONCURRENCY = 8


class Plan(Record, title="Load"):
    """The pace and length of a run: a closed loop of callers, or else a fixed `rate`."""

    concurrency: int | None = Field(
        None,
        ge=1,
        le=MAX_IN_FLIGHT,
        description=f"Keep this many requests in flight; by default {_DEFAULT_CONCURRENCY}.",
    )
    rate: float | None = Field(
        None, gt=0, le=1e6, description="Or send this many requests a second, answered or not."
    )
    duration: float = Field(10, gt=0, le=86400, description="How many seconds the load lasts.")
    stream: bool = Field(False, description="Send the requests on PredictStream calls.")

    @model_validator(mode="after")
    def _has_one_pace(self) -> Self:
        if self.concurrency and self.rate:
            raise ValueError("--concurrency and --rate each set the pace: give one")
        return self

    @property
    def callers(self) -> int:
        """The number of callers in a closed loop."""
        return self.concurrency or _DEFAULT_CONCURRENCY

    def __str__(self) -> str:
        pace = f"{self.rate:g} requests a second" if self.rate else f"{self.callers} in flight"
        return f"{pace}{', streamed,' if self.stream else ''} for {self.duration:g} s"
