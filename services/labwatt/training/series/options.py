"""The options that only `labwatt train-series` has."""

from pydantic import Field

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
