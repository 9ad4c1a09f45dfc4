"""The options that only `labwatt train` has."""

from typing import Self

from pydantic import Field, model_validator

from labwatt.core.keywords import Names
from labwatt.training.cutoffs import CutoffOptions
from labwatt.training.options import HoldOutOptions


class EvaluationOptions(HoldOutOptions, title="Figures"):
    """Which rows the figures come from, and which figures to add."""

    latest: str | None = Field(
        None, description="Hold out the newest quarter of the rows, by this column of dates."
    )
    prevalence: float | None = Field(
        None, gt=0, lt=1, description="Also give PPV and NPV at this prevalence, such as 0.05."
    )

    @model_validator(mode="after")
    def _holds_out_one_way(self) -> Self:
        if self.test and self.latest:
            raise ValueError("--test and --latest each say which rows to hold out: give one")
        return self


class SearchOptions(CutoffOptions, title="Models"):
    """Which models to train, and what to tune them for."""

    all: bool = Field(False, description="Train every model, not only the default set.")
    only: Names = Field((), description="Train only these models, such as lr,xgb.")
    keep_training_rows: bool = Field(
        False, description="Also save knn and svm, although they contain patients' rows."
    )

    @model_validator(mode="after")
    def _names_one_set(self) -> Self:
        if self.all and self.only:
            raise ValueError("--all and --only each say which models to train: give one")
        return self
