"""What a user asks of `labwatt train`."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from labwatt.core.record import Record


class TaskOptions(Record, title="Task"):
    target: str = Field(description="The column that holds the outcome.")
    task: str = Field(description="The task's name, such as mrsa.")
    out: Path = Field(description="The store of models that the version is added to.")
    positive: str | None = Field(None, description="The outcome's positive word, or several: A,B.")
    drop: str | None = Field(None, description="Columns to leave out: A,B.")
    allow: str | None = Field(None, description="Columns to keep although they look like a leak.")


class EvaluationOptions(Record, title="Figures"):
    test: Path | None = Field(None, description="Take the figures from this file's specimens.")
    test_outcomes: Path | None = Field(None, description="--outcomes for the --test file.")
    group: str | None = Field(
        None, description="The column never to split. By default, the patient's id."
    )
    latest: str | None = Field(None, description="A column of dates: hold out the newest rows.")
    prevalence: float | None = Field(
        None, gt=0, lt=1, description="Also give PPV and NPV at this prevalence, such as 0.05."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.test and self.latest:
            raise ValueError("--test and --latest each say which rows to hold out: give one")
        if self.test_outcomes and not self.test:
            raise ValueError("--test-outcomes belongs to a test file: add --test")
        return self


class SearchOptions(Record, title="Models"):
    all: bool = Field(False, description="Train every model, not only the default set.")
    only: str | None = Field(None, description="Train only these models: lr,xgb.")
    sensitivity: float | None = Field(
        None, gt=0, le=1, description="Set the cutoff for this sensitivity, not by Youden's index."
    )
    keep_training_rows: bool = Field(
        False, description="Also save knn and svm, which contain patients' rows."
    )
    quick: bool = Field(False, description="Search little and profile briefly, for a first look.")

    @model_validator(mode="after")
    def _names_one_set(self) -> Self:
        if self.all and self.only:
            raise ValueError("--all and --only each say which models to train: give one")
        return self

    @property
    def folds(self) -> int:
        return 3 if self.quick else 5
