"""What a bundle records about a spectra task."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from labwatt.bundle.fingerprint import Fingerprint
from labwatt.core.record import Record
from labwatt.lab.schema import Target
from labwatt.spectra.features import FeatureSet
from labwatt.spectra.isolate import IsolateGuard


class SpectraSpec(Record):
    """How a task turns an isolate's spectra into a model's row, and which ones it refuses."""

    kind: Literal["spectra"] = "spectra"
    target: Target
    features: FeatureSet
    # The positions, among all of those features, of the ones that the graphs take.
    columns: tuple[NonNegativeInt, ...] = Field(min_length=1)
    guard: IsolateGuard
    trained_on: Fingerprint
    # The heading of the column that named the isolates in training, if one did.
    id_column: str = ""

    @property
    def rows_per_specimen(self) -> int:
        """How many rows of a model's input an isolate takes, however many replicates it has."""
        return 1

    def missing_checks(self) -> list[str]:
        """Names the checks that training again would add, of which this kind lacks none."""
        return []

    def column_names(self) -> list[str]:
        """Returns the range of masses of each of the graphs' columns, such as `2411-2414 Da`."""
        edges = self.features.lower_edges_da()[list(self.columns)].tolist()
        return [f"{edge}-{edge + self.features.width_da} Da" for edge in edges]

    @model_validator(mode="after")
    def _columns_exist(self) -> Self:
        if max(self.columns) >= len(self.features.lower_edges_da()):
            raise ValueError("a column lies beyond the features")
        return self
