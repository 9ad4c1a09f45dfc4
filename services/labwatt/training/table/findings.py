"""What training on a table found, beyond what the bundle keeps."""

from dataclasses import dataclass

from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.bundle.table import TableSpec
from labwatt.core import formats
from labwatt.core.arrays import Flags, Matrix
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.training.cutoffs import CutoffOptions
from labwatt.training.findings import SpecimenFindings
from labwatt.training.schema.column_notes import ColumnNote

_NOTABLE_REFUSAL_RATE = 0.05


@dataclass(frozen=True)
class ModelResult:
    """One model, with its answers for the held-out specimens."""

    model: Model
    answers: Answers
    # The cutoff with its range over bootstrap samples. It is None with more than two classes.
    cutoff: Figure | None
    saved: bool

    @property
    def card(self) -> ModelCard:
        """The model's description and figures."""
        return self.model.card

    @property
    def name(self) -> str:
        """The name by which a caller asks for the model."""
        return self.card.name


@dataclass(frozen=True, kw_only=True)
class ComparedModels(SpecimenFindings):
    """The models that the table trainer gave, side by side, whatever their features came from."""

    # These include the models that are not saved.
    results: list[ModelResult]
    # The training specimens, counted by class.
    training_sizes: list[int]
    # What the user asked for, if anything.
    cutoff_options: CutoffOptions
    prevalence: float | None

    @property
    def best(self) -> ModelResult:
        """The model with the highest held-out AUROC, of those that may answer unnamed."""
        saved = [result for result in self.results if result.saved and not result.card.named_only]
        return max(saved, key=lambda result: result.card.figures["auroc"].value)

    @property
    def is_import(self) -> bool:
        """Whether the only model is one that was trained elsewhere."""
        return all(result.card.imported for result in self.results)

    def featured(self, default_model: str | None) -> ModelResult:
        """Returns the default model, or the best one if none is good enough to be the default."""
        return next((each for each in self.results if each.name == default_model), self.best)

    def warnings(self, default_model: str | None) -> list[str]:
        return [*self.held_out.refusal_notices(), *self.shortfalls(self.featured(default_model))]

    def shortfalls(self, featured: ModelResult) -> list[str]:
        """Returns a sentence for each weakness that the held-out specimens show."""
        return [
            *self._missed_sensitivity(),
            *self.held_out.performances[featured.name].missed_class_warnings(featured.name),
            *self._frequent_refusals(featured),
        ]

    def _missed_sensitivity(self) -> list[str]:
        options = self.cutoff_options
        wanted = options.grey_zone[0] if options.grey_zone else options.sensitivity
        if not wanted:
            return []
        misses = []
        for model in self.models:
            figures = model.card.figures
            # A grey zone's aim is that few cases are ruled out, and not that all are ruled in.
            found = figures.get("rule_out_sensitivity", figures["sensitivity"]).value
            if found < wanted:
                misses.append(f"{model.card.name} finds {formats.percent(found)}")
        if not misses:
            return []
        aim = f"{100 * wanted:g}%"
        figure = "rule-out sensitivity" if options.grey_zone else "sensitivity"
        return [f"Held-out {figure} misses the aim of {aim}: {', '.join(misses)}."]

    def _frequent_refusals(self, featured: ModelResult) -> list[str]:
        counts = featured.answers.confusion
        refused_shares = counts[:, -1] / counts.sum(axis=1)
        worst = int(refused_shares.argmax())
        if refused_shares[worst] <= _NOTABLE_REFUSAL_RATE:
            return []
        cause = max(self.held_out.refusal_groups, key=lambda group: group.counts[worst])
        return [
            f"{formats.percent(refused_shares[worst])} of the held-out "
            f"{self.held_out.classes[worst]!r} specimens are refused, and count as wrong "
            f"answers, mostly because {cause.reason}."
        ]


@dataclass(frozen=True, kw_only=True)
class TableFindings(ComparedModels):
    """A table task's models, and the evidence that its report presents."""

    spec: TableSpec
    training_features: Matrix
    # Each field's AUROC on its own, with the strongest field first.
    strengths: dict[str, float]
    # For each held-out specimen, whether any of its values is missing.
    held_out_with_gaps: Flags
    # A phrase that gives the dates in the training file, or "" if it has none.
    training_period: str
    # The columns that are no inputs, each with the reason.
    left_out: list[ColumnNote]

    def shortfalls(self, featured: ModelResult) -> list[str]:
        return [*super().shortfalls(featured), *self._misses_with_gaps(featured)]

    def found_by_gaps(self, result: ModelResult) -> dict[str, tuple[Figure, Figure]]:
        """Returns each class's share of right answers in complete specimens, and in the others.

        Refused specimens are not counted, and a class that lacks either kind is left out.
        """
        answers, shares = result.answers, {}
        for label, name in enumerate(self.spec.target.classes):
            members = answers.answered & (answers.truth == label)
            complete = answers.called[members & ~self.held_out_with_gaps] == label
            with_gaps = answers.called[members & self.held_out_with_gaps] == label
            if len(complete) and len(with_gaps):
                shares[name] = (
                    wilson(int(complete.sum()), len(complete)),
                    wilson(int(with_gaps.sum()), len(with_gaps)),
                )
        return shares

    def _misses_with_gaps(self, featured: ModelResult) -> list[str]:
        sentences = []
        for name, (complete, with_gaps) in self.found_by_gaps(featured).items():
            if with_gaps.high < complete.low:
                sentences.append(
                    f"{featured.name} finds {formats.percent(with_gaps.value)} of the {name!r} "
                    f"specimens that have gaps, against {formats.percent(complete.value)} of the "
                    "complete ones. A schema file can make more fields required."
                )
        return sentences
