"""The report on a table task, written for a pathologist."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from labwatt.bundle.draft import Draft
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.bundle.profile import Profile
from labwatt.bundle.table import TableSpec
from labwatt.core import formats
from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.evaluation.refusals import RefusalGroup
from labwatt.evaluation.roc import auroc, auroc_difference
from labwatt.evaluation.significance import compare_aurocs, compare_costs
from labwatt.reports import curves
from labwatt.reports.page import render
from labwatt.reports.risk_factors import risk_factors_section

NOTABLE_REFUSAL_RATE = 0.05


@dataclass(frozen=True)
class ModelResult:
    model: Model
    # For the held-out specimens.
    answers: Answers
    # With the range that it takes over bootstrap samples. None with more than two classes.
    cutoff: Figure | None
    saved: bool

    @property
    def card(self) -> ModelCard:
        return self.model.card

    @property
    def name(self) -> str:
        return self.card.name


@dataclass(frozen=True)
class TableReport:
    draft: Draft
    spec: TableSpec
    # These three also cover the models that are not saved.
    results: list[ModelResult]
    profile: Profile
    joules_by_round: dict[str, Floats]
    training_features: NDArray[np.float32]
    # Each field's AUROC on its own, the strongest first.
    strengths: dict[str, float]
    refusals: list[RefusalGroup]
    # For each held-out specimen, whether any of its values was missing.
    held_out_with_gaps: Flags
    sensitivity: float | None
    prevalence: float | None
    notices: list[str]
    quick: bool

    @cached_property
    def best(self) -> ModelResult:
        saved = (result for result in self.results if result.saved)
        return max(saved, key=lambda result: result.card.figures["auroc"].value)

    @cached_property
    def featured(self) -> ModelResult:
        """The default model, or the best when none is good enough to be."""
        return next((r for r in self.results if r.name == self.draft.default_model), self.best)

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self.sensitivity and (missed := self._short_of(self.sensitivity)):
            aim = f"{100 * self.sensitivity:g}%"
            warnings.append(f"Held-out sensitivity misses the aim of {aim}: {missed}.")
        counts = self.featured.answers.confusion
        refused = counts[:, -1] / counts.sum(axis=1)
        if refused.max() > NOTABLE_REFUSAL_RATE:
            worst = self.spec.target.classes[refused.argmax()]
            cause = max(self.refusals, key=lambda group: group.counts[refused.argmax()])
            warnings.append(
                f"{formats.percent(refused.max())} of the held-out {worst!r} specimens are "
                f"refused, and count as wrong answers, mostly because {cause.reason}."
            )
        for name, (complete, with_gaps) in self.found_by_gaps.items():
            if with_gaps.high < complete.low:
                warnings.append(
                    f"{self.featured.name} finds {formats.percent(with_gaps.value)} of the "
                    f"{name!r} specimens that have gaps, against {formats.percent(complete.value)} "
                    "of the complete ones. A schema file can make more fields required."
                )
        return warnings

    @cached_property
    def found_by_gaps(self) -> dict[str, tuple[Figure, Figure]]:
        """By class, the share of its answered specimens that is found: if complete, and if not."""
        answers, shares = self.featured.answers, {}
        for label, name in enumerate(self.spec.target.classes):
            members = answers.answered & (answers.truth == label)
            complete, with_gaps = (
                answers.called[members & chosen] == label
                for chosen in (~self.held_out_with_gaps, self.held_out_with_gaps)
            )
            if len(complete) and len(with_gaps):
                shares[name] = (
                    wilson(int(complete.sum()), len(complete)),
                    wilson(int(with_gaps.sum()), len(with_gaps)),
                )
        return shares

    def html(self) -> str:
        by_cost = sorted(self.results, key=lambda result: self.profile.costs[result.name].joules)
        cards = [result.card for result in by_cost]
        floor, default = self.draft.floor, self.draft.default_model
        drawn = {result.name: result.answers for result in (self.featured, self.best, by_cost[0])}
        explaining = sorted(self.draft.models, key=lambda model: model.card.name != default)
        return render(
            "table.html",
            report=self,
            results=by_cost,
            classes=self.spec.target.classes,
            efficient=curves.efficient_models(cards, self.profile, "auroc"),
            cost_plot=curves.cost_plot(cards, self.profile, floor, "Held-out AUROC", default),
            roc_plot=self._roc_plot(drawn),
            calibration_plot=curves.calibration_plot(drawn),
            risk_factors=risk_factors_section(explaining, self.spec, self.training_features),
            auroc_p=compare_aurocs({result.name: result.answers for result in by_cost}),
            cost_tests=compare_costs(self.joules_by_round),
        )

    def per_thousand(self, prevalence: float | None = None) -> Integers:
        """The featured model's confusion table, in whole numbers that add up to 1,000."""
        counts = self.featured.answers.confusion
        sizes = counts.sum(axis=1)
        totals = _apportioned(1000, sizes if prevalence is None else [1 - prevalence, prevalence])
        return np.array([_apportioned(n, row) for n, row in zip(totals, counts, strict=True)])

    def class_figures(self, index: int) -> dict[str, Figure]:
        """The featured model on one of many classes."""
        answers = self.featured.answers
        counts, member = answers.confusion, answers.truth[answers.answered] == index
        figures = {"found": wilson(int(counts[index, index]), int(counts[index].sum()))}
        if called := int(counts[:, index].sum()):
            figures["right"] = wilson(int(counts[index, index]), called)
        if member.any():
            figures["auroc"] = auroc(member, answers.probabilities[answers.answered, index])
        return figures

    def disagreement(self, one: ModelResult, other: ModelResult) -> float:
        differs = one.answers.called != other.answers.called
        return float(differs[one.answers.answered].mean())

    def lead_over_featured(self, result: ModelResult) -> Figure:
        mine, rows = result.answers, result.answers.answered
        theirs = self.featured.answers.probabilities[rows]
        return auroc_difference(mine.truth[rows], mine.probabilities[rows], theirs)[0]

    def _roc_plot(self, drawn: dict[str, Answers]) -> Markup:
        classes = self.spec.target.classes
        if len(classes) == 2:
            return curves.roc_plot(drawn)
        return curves.class_roc_plot(self.featured.answers, classes)

    def _short_of(self, sensitivity: float) -> str:
        found = {r.name: r.card.figures["sensitivity"].value for r in self.results if r.saved}
        short = {name: value for name, value in found.items() if value < sensitivity}
        return ", ".join(f"{name} finds {formats.percent(value)}" for name, value in short.items())


def _apportioned(total: int, weights: Integers | list[float]) -> Integers:
    """Whole shares of `total`, by largest remainder."""
    exact = total * np.array(weights) / sum(weights)
    whole = np.floor(exact).astype(int)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return np.asarray(whole)
