"""Checks a model's figures against the limits that a site will accept."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field

from labwatt.core.record import Record
from labwatt.evaluation.figure import Figure

CHANCE_AUROC = 0.5
USUAL_MAX_REFUSAL_RATE = 0.05
# A figure may fall this far below the bundle's, beyond what chance explains.
TOLERATED_FALL = 0.05
# AUROC moves far less than the other figures do, so beside another version less is tolerated.
TOLERATED_AUROC_FALL = 0.01
_ADVICE_ON_A_FALL = "Check the site's units, calibration and refusals, or train on its data."

# Moving a cutoff lowers one figure of each of these pairs, and raises the other.
OPPOSITE_FIGURE = {
    "sensitivity": "specificity",
    "specificity": "sensitivity",
    "rule_out_sensitivity": "specificity",
    "rule_in_specificity": "sensitivity",
}


@dataclass(frozen=True)
class Check:
    """One acceptance test of one figure, and its result."""

    figure: str
    # This is a phrase such as "lower bound at least 0.8".
    demand: str
    # This is None where the specimens cannot give the figure, which fails the check.
    found: float | None
    passed: bool
    # This says why the check failed, where the demand and the figure do not show that.
    reason: str = ""

    def __str__(self) -> str:
        if self.reason:
            return f"{self.figure}: {self.reason}"
        found = "unknown" if self.found is None else f"{self.found:.3f}"
        return f"{self.figure} {self.demand}: {found}"


class LowestFigures(Record):
    """The lowest figures that a site will accept."""

    min_auroc: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The lowest acceptable AUROC. Without it, the AUROC itself must reach the "
        "task's floor, and its lower bound must be above chance.",
    )
    min_sensitivity: float | None = Field(
        None, ge=0, le=1, description="The lowest acceptable sensitivity. Refusals count as misses."
    )
    min_specificity: float | None = Field(
        None, ge=0, le=1, description="The lowest acceptable specificity. Refusals count as errors."
    )
    min_ppv: float | None = Field(
        None, ge=0, le=1, description="The lowest acceptable PPV, at this file's prevalence."
    )
    min_npv: float | None = Field(
        None, ge=0, le=1, description="The lowest acceptable NPV, at this file's prevalence."
    )
    min_accuracy: float | None = Field(
        None, ge=0, le=1, description="The lowest acceptable accuracy, at this file's prevalence."
    )

    @property
    def floors(self) -> dict[str, float]:
        """Returns the lower limits that were set, by the name of their figure."""
        limits = self.model_dump(include=set(LowestFigures.model_fields), exclude_none=True)
        return {name.removeprefix("min_"): least for name, least in limits.items()}


class Acceptance(LowestFigures, title="Acceptance limits, on lower 95% bounds"):
    """The lowest figures, and the highest refusal rate, that a site will accept."""

    max_refusal_rate: float = Field(
        USUAL_MAX_REFUSAL_RATE,
        ge=0,
        le=1,
        description="The highest acceptable share of refusals, taken as measured.",
    )

    def checks(
        self,
        figures: Mapping[str, Figure],
        in_bundle: Mapping[str, Figure],
        task_floor: float,
        *,
        is_cross_validated: bool = False,
    ) -> list[Check]:
        """Tests the figures against the site's limits, or where it sets none, the bundle's.

        `in_bundle` holds the figures that training measured. `is_cross_validated` says that those
        are not the figures of the served cutoff.
        """
        checks, floors = [], self.floors
        if "auroc" not in floors:
            area = figures["auroc"].value if "auroc" in figures else None
            checks.append(at_least("auroc", "at least", area, task_floor))
            floors = {"auroc": CHANCE_AUROC} | floors
        for name, least in floors.items():
            bound = figures[name].low if name in figures else None
            checks.append(at_least(name, "lower bound at least", bound, least))
        refused, most = figures["refusal_rate"].value, self.max_refusal_rate
        # Refusals count as misses. Too many would show as a fall that is not the model's doing.
        if refused <= most:
            two_classes = "sensitivity" in figures
            for name in OPPOSITE_FIGURE if two_classes else ("accuracy",):
                if name not in floors and name in in_bundle and name in figures:
                    may_differ = two_classes and is_cross_validated
                    traded = traded_fall(name, figures, in_bundle) if may_differ else 0.0
                    checks.append(no_clear_fall(name, figures[name], in_bundle[name], traded))
        return [*checks, Check("refusal rate", f"at most {most:g}", refused, refused <= most)]

    def paired_checks(self, changes: Mapping[str, Figure], version: str) -> list[Check]:
        """Tests that no figure is clearly below another version's on the same specimens.

        `changes` holds each figure less that version's. A limit of the site's own replaces this
        test, since a new version may give up one figure for another on purpose.
        """
        checks, demand = [], f"no clear fall from version {version}"
        for name, change in changes.items():
            # A limit on sensitivity also stands for the rule-out sensitivity of a grey zone.
            if name.endswith("_rate") or name.rpartition("_")[2] in self.floors:
                continue
            passed = change.high >= -(TOLERATED_AUROC_FALL if name == "auroc" else TOLERATED_FALL)
            reason = (
                f"it is {-change.value:.3f} below version {version}'s on the same specimens, by "
                "more than chance explains."
            )
            checks.append(Check(name, demand, change.value, passed, "" if passed else reason))
        return checks


def gap_check(sizes: Sequence[float], limit: float) -> Check:
    """Tests that none of the clear gaps between groups, which have these sizes, reaches a limit."""
    largest = round(max(sizes, default=0.0), 9)
    return Check("gap between groups", f"under {limit:g}", largest, not sizes or largest < limit)


def traded_fall(name: str, here: Mapping[str, Figure], in_bundle: Mapping[str, Figure]) -> float:
    """Returns how much of a fall in sensitivity or specificity the served cutoff may explain.

    Each fold of a cross-validation chooses its own cutoff, and so does the served model. A cutoff
    is about as uncertain as the less certain figure, and lowers one only by raising the other.
    """
    other = OPPOSITE_FIGURE[name]
    widest_margin = max(in_bundle[each].value - in_bundle[each].low for each in (name, other))
    greatest_rise = here[other].high - in_bundle[other].value
    return max(0.0, min(widest_margin, greatest_rise))


def no_clear_fall(
    name: str, here: Figure, in_bundle: Figure, traded: float, advice: str = _ADVICE_ON_A_FALL
) -> Check:
    """Uses Newcombe's 95% interval for a difference, which allows for chance in both figures."""
    uncertainty = math.hypot(here.high - here.value, in_bundle.value - in_bundle.low)
    least_fall = in_bundle.value - here.value - uncertainty - traded
    passed = least_fall <= TOLERATED_FALL
    reason = (
        f"{here.value:.3f} is clearly below the bundle's {in_bundle.value:.3f}, by more than "
        f"chance explains. {advice}"
    )
    return Check(
        name, "not clearly below the bundle's", here.value, passed, "" if passed else reason
    )


def at_least(figure: str, demand: str, found: float | None, least: float) -> Check:
    """Tests a value against a floor. A value that is unknown fails."""
    return Check(figure, f"{demand} {least:.3g}", found, found is not None and found >= least)
