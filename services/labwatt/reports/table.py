"""The report on a table task, written for a pathologist."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.roc import auroc_difference
from labwatt.evaluation.significance import compare_aurocs, compare_costs
from labwatt.reports import curves
from labwatt.reports.page import render
from labwatt.reports.risk_factors import risk_factors_section
from labwatt.training.publish import PendingVersion
from labwatt.training.table.findings import ComparedModels, ModelResult, TableFindings


def table_report(findings: TableFindings, version: PendingVersion) -> str:
    """Returns the report as one self-contained HTML page."""
    default = version.draft.default_model
    default_first = sorted(version.draft.models, key=lambda model: model.card.name != default)
    risk_factors = risk_factors_section(default_first, findings.spec, findings.training_features)
    return render_models("table.html", findings, version, risk_factors=risk_factors)


def render_models(
    template: str, findings: ComparedModels, version: PendingVersion, **values: object
) -> str:
    """Fills in a template that extends `models.html`, which compares the trained models."""
    draft, profile, classes = version.draft, version.profiling.profile, findings.held_out.classes
    default = draft.default_model
    featured = findings.featured(default)
    by_cost = sorted(findings.results, key=lambda result: profile.costs[result.name].joules)
    cards = [result.card for result in by_cost]
    third = next((result for result in by_cost if result.card.imported), by_cost[0])
    drawn = {result.name: result.answers for result in (featured, findings.best, third)}
    return render(
        template,
        findings=findings,
        version=version,
        featured=featured,
        tables=_Tables(featured),
        results=by_cost,
        classes=classes,
        efficient=curves.efficient_models(cards, profile, "auroc"),
        cost_plot=curves.cost_plot(cards, profile, draft.floor, "Held-out AUROC", default),
        performance=findings.held_out.performances[featured.name],
        gaps=draft.gaps,
        plots=curves.clinical_plots(drawn, classes),
        auroc_p=compare_aurocs({result.name: result.answers for result in by_cost}),
        cost_tests=compare_costs(version.profiling.joules_by_round),
        **values,
    )


@dataclass(frozen=True)
class _Tables:
    """Fills the cells of the report's tables, for the template to call."""

    featured: ModelResult

    def per_thousand(self, prevalence: float | None = None) -> Integers:
        """Returns the featured model's confusion table, in whole numbers that add up to 1,000."""
        counts = self.featured.answers.confusion
        sizes = counts.sum(axis=1)
        totals = _apportioned(1000, sizes if prevalence is None else [1 - prevalence, prevalence])
        return np.array([_apportioned(n, row) for n, row in zip(totals, counts, strict=True)])

    def disagreement(self, one: ModelResult, other: ModelResult) -> float:
        """Returns the share of the answered specimens that two models label differently."""
        differs = one.answers.called != other.answers.called
        return float(differs[one.answers.scored].mean())

    def lead_over_featured(self, result: ModelResult) -> Figure:
        """Returns a model's AUROC minus the featured model's."""
        own, rows = result.answers, result.answers.scored
        featured = self.featured.answers.probabilities[rows]
        return auroc_difference(own.truth[rows], own.probabilities[rows], featured)[0]


def _apportioned(total: int, weights: Integers | list[float]) -> Integers:
    """Splits `total` into whole shares, by the method of largest remainders."""
    exact = total * np.array(weights) / sum(weights)
    whole = np.floor(exact).astype(int)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return np.asarray(whole)
