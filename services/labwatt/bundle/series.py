"""What a bundle records about a series task."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from labwatt.bundle.fingerprint import RECOGNITION_CHECK, Fingerprint
from labwatt.core.record import Record
from labwatt.lab.schema import Schema, Target
from labwatt.series.features import Sign


class SeriesSpec(Record):
    """The observations that an early-warning task takes, and how it turns them into a risk."""

    kind: Literal["series"] = "series"
    inputs: Schema
    target: Target
    # These settle the graphs' features and their order.
    signs: tuple[Sign, ...] = Field(min_length=1)
    # The weight of the newest hour in the moving average.
    smoothing_weight: float = Field(gt=0, le=1)
    # The lengths of the training histories. A model's cost is that of scoring the typical one.
    typical_hours: PositiveInt
    longest_hours: PositiveInt
    # A bundle of format version 1 has none.
    trained_on: Fingerprint | None = None

    @property
    def id_column(self) -> str:
        """The heading that the specimens' ids had in training, if any."""
        return self.inputs.id_column

    @property
    def rows_per_specimen(self) -> int:
        """How many rows of a model's input a typical history takes, which is one for each hour."""
        return self.typical_hours

    def missing_checks(self) -> list[str]:
        """Names the checks that training again would add to a bundle of format version 1."""
        return [] if self.trained_on else [RECOGNITION_CHECK]

    @model_validator(mode="after")
    def _signs_cover_the_fields(self) -> Self:
        fields = {field for sign in self.signs for field in sign.fields}
        if fields != set(range(len(self.inputs.fields))):
            raise ValueError("the signs do not match the fields")
        return self
