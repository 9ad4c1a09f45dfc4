"""The options that only `labwatt train-series` has."""

from typing import Self

from pydantic import Field, model_validator

from labwatt.core.keywords import Numbers
from labwatt.core.record import Record


class AlarmOptions(Record, title="Models"):
    """Where to set the alarm."""

    specificity: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="Set the alarm for this specificity, such as 0.95. By default it is set where "
        "sensitivity equals PPV.",
    )
    cutoff: float | None = Field(
        None, gt=0, lt=1, description="Sound the alarm from this smoothed risk, such as 0.3."
    )
    grey_zone: Numbers = Field((), description="This is refused: only `train` has a grey zone.")

    @model_validator(mode="after")
    def _sets_one_cutoff(self) -> Self:
        if self.grey_zone:
            raise ValueError(
                "An alarm cannot have a grey zone, since a patient whose risk rose into it would "
                "get no answer and no alarm: set one cutoff with --cutoff or --specificity"
            )
        if self.cutoff and self.specificity:
            raise ValueError("--cutoff and --specificity each set the alarm: give one")
        return self
