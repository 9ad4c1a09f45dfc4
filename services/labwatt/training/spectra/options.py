"""The options that only `labwatt train-spectra` has."""

from pathlib import Path

from pydantic import Field, InstanceOf, field_validator

from labwatt.core.keywords import Names
from labwatt.core.record import Record
from labwatt.files.source import Frame, TableLike, TableSource, as_source


class SpectraOptions(Record, title="Task"):
    """What to predict from the spectra, and how to judge it."""

    labels: InstanceOf[Frame] | Path = Field(
        description="A table with the outcome for each sample id, or for each path in the folder."
    )
    target: str = Field(description="The column that holds the outcome.")
    positive: Names = Field((), description="The outcomes that count as positive, as A,B.")
    group: str | None = Field(
        None,
        description="Keep spectra that share this column's value, such as a patient's, on one "
        "side of every split. An isolate's replicates always are.",
    )
    latest: str | None = Field(
        None,
        description="Hold out the newest quarter of the isolates, by this column of dates in the "
        "labels. Give `measured` for the instrument's own dates.",
    )
    by: Names = Field((), description="Give figures by these columns (A,B), besides sex and age.")
    prevalence: float | None = Field(
        None, gt=0, lt=1, description="Also give PPV and NPV at this prevalence, such as 0.05."
    )
    peak_lists: bool = Field(
        False, description="Of Bruker folders, read flexAnalysis's peak lists and not the traces."
    )

    @field_validator("labels", mode="before")
    @classmethod
    def _path_or_frame(cls, table: TableLike) -> TableSource:
        return as_source(table, "the data frame of labels")
