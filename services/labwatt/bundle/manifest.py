"""The manifest: all that a bundle says about itself."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from labwatt.bundle.engines import BackendName, ModelFormat
from labwatt.bundle.image import ImageSpec
from labwatt.bundle.imported import ImportRecord
from labwatt.bundle.series import SeriesSpec
from labwatt.bundle.spectra import SpectraSpec
from labwatt.bundle.table import TableSpec
from labwatt.core.record import Record
from labwatt.evaluation.figure import Figure

# Names become folders, metric labels and `TASK.MODEL` in Open Inference, so they hold no dot.
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"

Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
# Each kind of task stores a record of its own, which has its module in this folder.
Spec = Annotated[TableSpec | ImageSpec | SeriesSpec | SpectraSpec, Field(discriminator="kind")]


class ModelCard(Record):
    """What a bundle says about one model: where it runs, its cutoff and its held-out figures."""

    name: Name
    description: str
    # The service that runs the model, and the format that chooses its runtime there.
    backend: BackendName
    format: ModelFormat = "onnx"
    # A probability, or a detector's score threshold. With more than two classes there is none.
    cutoff: float | None
    # A model with a grey zone is negative only below this, and indeterminate from here up
    # to `cutoff`, which rules in. The two are equal if the model needed no zone.
    rule_out_cutoff: float | None = None
    # The ranking figure on data that tuning saw. It picks the default, and is never reported.
    validation_score: float
    figures: dict[str, Figure]
    # The work that the graph does for one row, where it was counted. It picks the default too.
    operations: int | None = None
    explainable: bool = False
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    # Only a model that was trained elsewhere has this.
    imported: ImportRecord | None = None
    # Such a model's figures may come from rows that it was trained on, so nothing is routed to it.
    named_only: bool = False

    @property
    def indeterminate_rate(self) -> float | None:
        """The share of held-out specimens in the grey zone, or None if the model has no zone."""
        if self.rule_out_cutoff is None:
            return None
        figure = self.figures.get("indeterminate_rate")
        return figure.value if figure else 0.0

    @model_validator(mode="before")
    @classmethod
    def _infer_unstated_format(cls, card: object) -> object:
        """Manifests of version 1 state no format, and their vision backend ran only detectors."""
        if isinstance(card, dict) and card.get("backend") == "vision":
            return {"format": "onnx-detector"} | card
        return card

    @model_validator(mode="after")
    def _rules_out_below_the_cutoff(self) -> Self:
        rule_out, rule_in = self.rule_out_cutoff, self.cutoff
        if rule_out is not None and (rule_in is None or rule_out > rule_in):
            raise ValueError("a rule-out cutoff needs a cutoff at or above it")
        return self


class Floor(Record):
    """The accuracy below which a model answers only when it is named."""

    figure: str
    min_value: float
    chance: float

    def admits(self, card: ModelCard) -> bool:
        """Says whether the model reaches the floor, and is clearly better than chance."""
        figure = card.figures[self.figure]
        return figure.value >= self.min_value and figure.low > self.chance and not card.named_only


class Manifest(Record):
    """A version's `manifest.json`, which holds the checksum of each of its other files."""

    # Version 2 only adds keys, so a bundle of version 1 is read with their defaults.
    format_version: Literal[1, 2] = 2
    task: Name
    created: datetime
    release: str
    spec: Spec
    # How the held-out figures were obtained, in a sentence.
    evaluation: str
    floor: Floor
    # This is None when no model meets the floor.
    default_model: str | None
    models: tuple[ModelCard, ...]
    # A sentence for each group of patients in which a routable model did clearly worse.
    gaps: tuple[str, ...] = ()
    sha256_by_file: dict[str, str]

    @model_validator(mode="after")
    def _only_some_kinds_have_grey_zones(self) -> Self:
        has_zone = any(card.rule_out_cutoff is not None for card in self.models)
        if has_zone and not isinstance(self.spec, TableSpec | SpectraSpec):
            raise ValueError("only a table or spectra task can have a grey zone")
        return self
