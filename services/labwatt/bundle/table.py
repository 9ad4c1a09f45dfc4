"""What a bundle records about a table task."""

from typing import Literal

from labwatt.bundle.fingerprint import RECOGNITION_CHECK, Fingerprint
from labwatt.core.record import Record
from labwatt.lab.guard.likeness import compared_columns
from labwatt.lab.schema import Schema, Target


class TableSpec(Record):
    """The fields that a table task takes, and the classes that it answers with."""

    kind: Literal["table"] = "table"
    inputs: Schema
    target: Target
    # A bundle of format version 1 has none.
    trained_on: Fingerprint | None = None

    @property
    def id_column(self) -> str:
        """The heading that the specimens' ids had in training, if any."""
        return self.inputs.id_column

    @property
    def rows_per_specimen(self) -> int:
        """How many rows of a model's input one specimen takes."""
        return 1

    def missing_checks(self) -> list[str]:
        """Names the checks that training again would add to a bundle of format version 1."""
        schema, missing = self.inputs, []
        if self.trained_on is not None:
            return []
        if not all(field.required for field in schema.fields):
            missing.append("a limit on gaps that rests on each field's influence")
        if compared_columns(schema):
            missing.append("a check that a whole specimen is like those of training")
        if any(field.kind == "number" and not field.unit for field in schema.fields):
            missing.append("a check that a coded field has one of its codes")
        return [*missing, RECOGNITION_CHECK]
