"""The options of `labwatt import`. `train --with` shares those that describe the model."""

import re
from typing import Literal

from pydantic import Field, field_validator

from labwatt.bundle.manifest import NAME_PATTERN
from labwatt.core.keywords import Names
from labwatt.core.record import Record


class OwnModelOptions(Record, title="Your own model"):
    """What a model that was trained elsewhere does not say about itself."""

    name: str = Field("imported", description="The name by which callers will ask for the model.")
    fields: Names = Field(
        (), description="The columns that the model takes, in its order, unless it names them."
    )
    classes: Names = Field(
        (), description="The outcome that each of the model's classes stands for, in its order."
    )
    expect: Names = Field(
        (),
        description="The column of your own probabilities, which every row must match. "
        "With more than two classes, give one for each.",
    )
    output: str | None = Field(None, description="The ONNX output to use, if there are several.")
    scores: Literal["probabilities", "logits"] | None = Field(
        None, description="What the ONNX output holds, if the graph does not show it."
    )
    rounds: int | None = Field(
        None, gt=0, description="How many of an XGBoost model's rounds to use, if it stopped early."
    )
    not_done: Literal["gap", "number"] | None = Field(
        None, description='What the model was given for a code for "not done", such as -999.'
    )
    zeros: Literal["gap", "number"] | None = Field(
        None, description="What a zero is to an XGBoost model. In a sparse matrix it is a gap."
    )
    recalibrate: bool = Field(
        False, description="Rescale the probabilities to fit this table, which changes them."
    )

    @field_validator("name")
    @classmethod
    def _is_a_model_name(cls, name: str) -> str:
        if not re.fullmatch(NAME_PATTERN, name):
            raise ValueError("use up to 64 letters, digits, - and _, and begin with no sign")
        return name


class ImportOptions(Record, title="Task"):
    """What the labelled table of an import holds, and what to make of it."""

    target: str = Field(description="The column that holds the outcome.")
    positive: Names = Field((), description="The outcomes that count as positive, as A,B.")
    group: str | None = Field(
        None, description="The column that says whose each row is. By default, the patient's id."
    )
    prevalence: float | None = Field(
        None, gt=0, lt=1, description="Also give PPV and NPV at this prevalence, such as 0.05."
    )
    by: Names = Field((), description="Columns to give figures by, besides sex and age, as A,B.")
    keep_training_rows: bool = Field(
        False, description="Import the model although it contains patients' rows."
    )
