"""What `labwatt.train` and the other functions that train return."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.imported import ImportRecord
from labwatt.bundle.store import Store
from labwatt.core import formats
from labwatt.core.errors import LabwattError
from labwatt.evaluation.figure import Figure
from labwatt.training.schema.column_notes import ColumnNote
from labwatt.workflows.train_predictions import PredictionsTable

# A summary shows the ranking figure, and the first two of these others that every model has.
_HEADING_BY_FIGURE = {
    "auroc": "AUROC",
    "average_precision": "Avg. precision",
    "sensitivity": "Sens.",
    "specificity": "Spec.",
    "accuracy": "Accuracy",
}


@dataclass(frozen=True)
class ModelSummary:
    """One saved model's held-out figures and cost."""

    name: str
    # By name, such as "auroc". Each has a `value`, and `low` and `high` for its 95% interval.
    figures: dict[str, Figure]
    # It is None with more than two classes.
    cutoff: float | None
    # The energy for one specimen, in a batch.
    joules: float
    # A model below the floor answers only when a caller names it.
    meets_floor: bool
    # With a grey zone, a specimen is negative below this cutoff and indeterminate up to `cutoff`,
    # as this share of the held-out specimens was.
    rule_out_cutoff: float | None
    indeterminate_rate: float | None
    # An imported model whose figures may come from rows that it was trained on is never routed to.
    named_only: bool
    # For an imported model, this says how closely its graph follows the user's own model.
    imported: ImportRecord | None


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """The version that a training added. Its repr is a summary for a notebook."""

    store: Path
    task: str
    version: str
    # Whether this version now answers callers who name no version.
    live: bool
    # By name, from the cheapest to the dearest.
    models: dict[str, ModelSummary]
    # It is None if no model is clearly better than chance.
    default_model: str | None
    # The figure by which models are ranked, such as "auroc".
    ranking_figure: str
    # One sentence that says where the figures come from.
    evaluation: str
    # The meter that measured the joules, or "estimate".
    energy_source: str
    report: Path
    # A sentence for each group of patients in which a routable model does clearly worse.
    gaps: list[str]
    notices: list[str]
    # What was made of each column. A detector has none.
    columns: list[ColumnNote]
    _held_out: PredictionsTable | None

    @classmethod
    def of(
        cls,
        store: Store,
        bundle: Bundle,
        notices: Sequence[str] = (),
        columns: Sequence[ColumnNote] = (),
        held_out: PredictionsTable | None = None,
    ) -> "TrainingResult":
        """Summarises a version that has just been added to the store."""
        manifest, profile = bundle.manifest, bundle.training_profile()
        models = {}
        for card in sorted(manifest.models, key=lambda card: profile.costs[card.name].joules):
            joules, meets_floor = profile.costs[card.name].joules, manifest.floor.admits(card)
            models[card.name] = ModelSummary(
                card.name,
                card.figures,
                card.cutoff,
                joules,
                meets_floor,
                card.rule_out_cutoff,
                card.indeterminate_rate,
                card.named_only,
                card.imported,
            )
        return cls(
            store=store.root,
            task=bundle.task,
            version=bundle.version,
            live=_is_live(store, bundle),
            models=models,
            default_model=manifest.default_model,
            ranking_figure=manifest.floor.figure,
            evaluation=manifest.evaluation,
            energy_source=profile.energy_source,
            report=bundle.report_path,
            gaps=list(manifest.gaps),
            notices=list(notices),
            columns=list(columns),
            _held_out=held_out,
        )

    @cached_property
    def predictions(self) -> Any:
        """A data frame with a row for each specimen that the figures come from.

        Its columns are `id`, `truth` and `refusal`, and for each model `label:MODEL` and
        `probability:MODEL`. It is None for a detector.
        """
        return self._held_out.frame() if self._held_out else None

    @property
    def status(self) -> str:
        """A sentence that says whether the version is live."""
        name = f"Version {self.version} of {self.task}"
        if self.default_model is None:
            return f"{name} is saved. No model is clearly better than chance, so it is not live."
        return f"{name} is live." if self.live else f"{name} is saved, but not live."

    def summary_table(self) -> tuple[list[str], list[list[str]]]:
        """Returns the headings and rows of a table that compares the models, as text."""
        ranking, others = self.ranking_figure, []
        for name in _HEADING_BY_FIGURE:
            if name != ranking and all(name in each.figures for each in self.models.values()):
                others.append(name)
        others = others[:2]
        headings = ["Model", f"{_HEADING_BY_FIGURE[ranking]} (95%)"]
        headings += [*(_HEADING_BY_FIGURE[name] for name in others), "Energy", ""]
        has_zone = any(each.rule_out_cutoff is not None for each in self.models.values())
        if has_zone:
            headings.insert(-2, "Indeterminate")
        rows = []
        for model in self.models.values():
            row = [model.name, str(model.figures[ranking])]
            row += [f"{model.figures[name].value:.3f}" for name in others]
            if has_zone:
                row.append(f"{model.indeterminate_rate or 0:.3f}")
            rows.append([*row, formats.joules(model.joules), self._standing(model)])
        return headings, rows

    def summary_notes(self) -> list[str]:
        """Returns the lines that go under the table: its sources, and the report's path."""
        energy = f"Energy is per specimen, {formats.energy_source(self.energy_source)}."
        agreements = [each.imported.agreement for each in self.models.values() if each.imported]
        return [
            self.evaluation,
            *agreements,
            *self._grey_zone_notes(),
            energy,
            f"Report: {self.report}",
        ]

    def __repr__(self) -> str:
        headings, rows = self.summary_table()
        widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
        lines = [self.status, ""]
        for row in (headings, *rows):
            lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
        lines += ["", *self.summary_notes()]
        if self.gaps:
            lines += ["", *(f"GAP: {sentence}" for sentence in self.gaps)]
        if self.notices:
            lines += ["", "Notices:", *(f"- {notice.strip()}" for notice in self.notices)]
        return "\n".join(map(formats.printable, lines))

    def _grey_zone_notes(self) -> list[str]:
        """Describes the default model's grey zone, with the figures that it was set for."""
        model = self.models.get(self.default_model or "")
        if model is None or model.rule_out_cutoff is None:
            return []
        if model.rule_out_cutoff == model.cutoff:
            return [
                f"{model.name} needs no grey zone: one cutoff, {model.cutoff:.3f}, reached both "
                "the sensitivity and the specificity on the rows that chose it."
            ]
        figures = model.figures
        # If no held-out specimen fell in the zone, the plain figures are the zone's too.
        sensitivity = figures.get("rule_out_sensitivity", figures["sensitivity"])
        specificity = figures.get("rule_in_specificity", figures["specificity"])
        return [
            f"{model.name} rules out below {model.rule_out_cutoff:.3f}, at a sensitivity of "
            f"{sensitivity}, and rules in from {model.cutoff:.3f}, at a specificity of "
            f"{specificity}.",
            "In the table, an indeterminate answer is not a right one.",
        ]

    def _standing(self, model: ModelSummary) -> str:
        if model.name == self.default_model:
            return "default"
        if model.named_only:
            return "only if named"
        return "" if model.meets_floor else "below floor"


def _is_live(store: Store, bundle: Bundle) -> bool:
    try:
        return store.live(bundle.task).version == bundle.version
    except LabwattError:
        # No version is live, or live.json is damaged, which `promote` will explain.
        return False
