"""The options of a review."""

from datetime import date
from pathlib import Path

from pydantic import Field, field_validator

from labwatt.core.keywords import Names
from labwatt.core.record import Record


class ReviewOptions(Record, title="What to review"):
    """The task and the period whose answers are reviewed, and the columns of their outcomes."""

    task: str = Field(description="The task to review.")
    models: Path = Field(description="The store that was served.")
    target: str | None = Field(None, description="The column that holds the true outcome.")
    dated: str | None = Field(
        None, description="The column of the specimens' dates, if ids are used again in time."
    )
    since: str | None = Field(None, description="The period's first day, as 2026-07-01.")
    until: str | None = Field(None, description="The period's last day, which is included.")
    timezone: str | None = Field(
        None,
        description="The zone of the days, as Europe/Berlin; by default this machine's.",
    )
    by: Names = Field(
        (), description="Give figures by these columns (A,B) of the outcomes, besides sex and age."
    )
    max_gap: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Raise the alarm if a group is clearly this far below the others, such as 0.1.",
    )
    silent_trial: bool = Field(
        False, description="Also count the answers of a bridge's silent trial, which nobody saw."
    )
    page: Path | None = Field(None, description="Write the page to this .html file.")

    @field_validator("since", "until", mode="before")
    @classmethod
    def _day_as_text(cls, day: object) -> object:
        return day.isoformat() if isinstance(day, date) else day
