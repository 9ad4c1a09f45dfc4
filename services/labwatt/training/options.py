"""The options that several trainers share. A trainer's own are in its folder."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, InstanceOf, field_validator, model_validator

from labwatt.core.keywords import Names
from labwatt.core.record import Record
from labwatt.files.options import FileOptions
from labwatt.files.source import Frame, TableSource, as_source


class JobOptions(Record, title="Task"):
    """The options of every trainer."""

    task: str = Field(description="The name by which callers will ask for the task, such as uti.")
    out: Path = Field(description="The folder of models to which the new version is added.")
    quick: bool = Field(False, description="Train and profile briefly, for a first look.")
    seed: int = Field(
        0, ge=0, description="Seeds the random splits. The same seed gives the same models."
    )


class OutcomeOptions(Record, title="Task"):
    """What to predict, and from which columns, for the trainers that read tables."""

    target: str = Field(description="The column that holds the outcome.")
    positive: Names = Field((), description="The outcomes that count as positive, as A,B.")
    drop: Names = Field((), description="Columns to leave out, as A,B.")
    allow: Names = Field(
        (), description="Columns to keep although they seem to give the outcome away, as A,B."
    )


class HoldOutOptions(Record, title="Figures"):
    """Which data the reported figures come from, for the trainers that read tables."""

    test: InstanceOf[Frame] | Path | None = Field(
        None, description="Take the figures from this table, instead of holding data out."
    )
    test_outcomes: InstanceOf[Frame] | Path | None = Field(
        None, description="The outcomes of --test, if they are in a table of their own."
    )
    group: str | None = Field(
        None,
        description="Keep rows that share this column's value on one side of every split. "
        "By default it is the patient's id.",
    )
    by: Names = Field((), description="Give figures by these columns (A,B), besides sex and age.")

    @field_validator("test", "test_outcomes", mode="before")
    @classmethod
    def _accept_frames(cls, table: Any) -> TableSource | None:
        return None if table is None else as_source(table, "the test data frame")

    @model_validator(mode="after")
    def _outcomes_have_a_test(self) -> Self:
        if self.test_outcomes and not self.test:
            raise ValueError("--test-outcomes belongs to a test set: add --test")
        return self

    def test_files(self, files: FileOptions) -> FileOptions:
        """Returns how to read the test set, given how the training data is read."""
        return files.model_copy(update={"outcomes": self.test_outcomes or files.outcomes})
