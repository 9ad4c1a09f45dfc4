"""How a task's answers turned out after go-live, as plain values and as a page."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator, PercentFormatter

from labwatt.evaluation.acceptance import Check
from labwatt.evaluation.answers import answer_names
from labwatt.evaluation.figure import Figure, plain_figures
from labwatt.evaluation.follow_up import FollowUp
from labwatt.evaluation.paired import PairedComparison
from labwatt.evaluation.performance import Performance
from labwatt.files.provenance import Provenance
from labwatt.reports import curves
from labwatt.reports.drift import DriftReport
from labwatt.reports.page import render
from labwatt.reports.plots import ACCENT, MUTED, plot


class ReviewVerdict(StrEnum):
    """What a review concludes."""

    PASSED = "passed"
    # Something is clearly wrong.
    ALARM = "alarm"
    # Nothing is clearly wrong, but too little is known for a fault to have shown.
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True, repr=False)
class ReviewedModel:
    """How the answers of one model of one version turned out."""

    version: str
    name: str
    follow_up: FollowUp
    is_in_store: bool
    # This is empty if the version is gone, or if its figures measure something else.
    bundle_figures: dict[str, Figure]
    checks: list[Check]
    # The checks of its latest answers alone, in which a good year cannot hide a bad month.
    recent_checks: list[Check]
    # Whether one of its answers never gets an outcome, or has stopped getting any.
    is_blind: bool

    @property
    def title(self) -> str:
        """The version and the model, as a table names them."""
        return f"version {self.version}, {self.name}"

    @property
    def failed_checks(self) -> list[Check]:
        """The checks that it fails, over the period or in its latest answers."""
        return [check for check in self.checks + self.recent_checks if not check.passed]

    def summary(self) -> dict[str, object]:
        """Returns its counts, figures and checks as plain values."""
        return {
            "version": self.version,
            "model": self.name,
            "in_store": self.is_in_store,
            **self.follow_up.summary(),
            "bundle_figures": plain_figures(self.bundle_figures),
            "failed_checks": list(map(str, self.failed_checks)),
        }


@dataclass(frozen=True, repr=False)
class ShadowComparison:
    """A shadow version's answers beside those that a live version gave for the same calls."""

    version: str
    live_version: str
    # The first and the last day on which it scored one of that version's specimens.
    since: date
    until: date
    specimens: int
    # Of the live version's specimens while the shadow ran, those that the shadow did not score.
    not_scored: int
    # The number of specimens whose answer would change, by the live answer and the shadow's.
    changes: Counter[tuple[str, str]]
    # This is of the specimens that have an outcome, and is None if none has.
    paired: PairedComparison | None
    # Whether the live answer decided which of them got one, which tilts the paired figures.
    is_uneven: bool

    @property
    def days(self) -> str:
        """When it ran, in words."""
        if self.since == self.until:
            return f"on {self.since}"
        return f"from {self.since} to {self.until}"

    def summary(self, classes: tuple[str, ...]) -> dict[str, object]:
        """Returns the comparison as plain values."""
        changes = []
        for (live, shadow), count in self.changes.most_common():
            changes.append({"live": live, "shadow": shadow, "specimens": count})
        return {
            "version": self.version,
            "live_version": self.live_version,
            "since": self.since.isoformat(),
            "until": self.until.isoformat(),
            "specimens": self.specimens,
            "matched": self.paired.specimens if self.paired else 0,
            "not_scored": self.not_scored,
            "changed": self.changes.total(),
            "changes": changes,
            "uneven_follow_up": self.is_uneven,
            "paired": self.paired.summary(classes) if self.paired else None,
        }


@dataclass(frozen=True)
class ReviewSources:
    """What a review read."""

    store: str
    audit_folder: str
    audit_files: int
    provenance: Provenance
    since: date | None
    until: date | None
    timezone: str


@dataclass(frozen=True, repr=False)
class Review:
    """How the answers that were given for care turned out."""

    task: str
    classes: tuple[str, ...]
    verdict: ReviewVerdict
    # Sentences that give the grounds for the verdict.
    findings: list[str]
    overall: FollowUp
    # This is of the specimens that have an outcome, and has their figures by sex, age and so on.
    performance: Performance
    # The keys are such as "2026-07".
    months: dict[str, FollowUp]
    versions: dict[str, FollowUp]
    models: list[ReviewedModel]
    shadows: list[ShadowComparison]
    drift: DriftReport
    # By the reason: the task's answers that are not counted, the specimens that have no outcome,
    # and the rows of the table of outcomes that are not used.
    left_out: Counter[str]
    no_outcome: Counter[str]
    unused_rows: Counter[str]
    sources: ReviewSources
    notices: list[str]

    @property
    def passed(self) -> bool:
        """Whether nothing is clearly wrong, and enough is known to say so."""
        return self.verdict is ReviewVerdict.PASSED

    @property
    def answered(self) -> int:
        """The number of specimens that got an answer for care, which may be a refusal."""
        return self.overall.answered

    @property
    def matched(self) -> int:
        """The number of those specimens that have an outcome."""
        return self.overall.matched

    @property
    def figures(self) -> dict[str, Figure]:
        """Sensitivity, AUROC and the like, over all the versions and models."""
        return self.overall.figures

    @property
    def gaps(self) -> list[str]:
        """Sentences on the groups of patients for whom the answers were clearly worse."""
        return [f"The {gap}." for gap in self.performance.gaps]

    @property
    def main_figures(self) -> tuple[str, ...]:
        """The names of the figures that a short table shows."""
        if not self.matched:
            rates = "positive_rate", "indeterminate_rate", "refusal_rate"
            return tuple(name for name in rates if name in self.figures)
        area = ("auroc",) if "auroc" in self.figures else ()
        shares = ("sensitivity", "specificity") if len(self.classes) == 2 else ("accuracy",)
        grey = [
            name for name in ("rule_out_sensitivity", "indeterminate_rate") if name in self.figures
        ]
        return (*area, *shares, *grey, "refusal_rate")

    def summary(self) -> dict[str, object]:
        """Returns all of it as plain values, ready for JSON."""
        sources, of_groups = self.sources, self.performance.summary()
        return {
            "task": self.task,
            "since": sources.since.isoformat() if sources.since else None,
            "until": sources.until.isoformat() if sources.until else None,
            "timezone": sources.timezone,
            "verdict": self.verdict.value,
            "findings": self.findings,
            **self.overall.summary(),
            "months": [{"month": name, **each.summary()} for name, each in self.months.items()],
            "versions": [
                {"version": name, **each.summary()} for name, each in self.versions.items()
            ],
            "models": [model.summary() for model in self.models],
            "calibration": {} if self.overall.is_uneven else of_groups["calibration"],
            "subgroups": of_groups["subgroups"],
            "gaps": of_groups["gaps"],
            "shadows": [shadow.summary(self.classes) for shadow in self.shadows],
            "drift": self.drift.summary(),
            "left_out": _plain(self.left_out),
            "no_outcome": _plain(self.no_outcome),
            "unused_rows": _plain(self.unused_rows),
            "notices": self.notices,
        }

    def __repr__(self) -> str:
        heading = f"{self.task}, {self.answered:,} answered and {self.matched:,} matched"
        return "\n  ".join([f"{heading}: {self.verdict}", *self.findings])

    def html(self) -> str:
        """Returns the page, which needs no other file and names no specimen."""
        answers = self.performance.answers
        roc_plot = calibration_plot = None
        if "auroc" in self.overall.fair_figures:
            roc_plot = curves.roc_plot({"all answers": answers})
            calibration_plot = curves.calibration_plot({"all answers": answers})
        return render(
            "review.html",
            review=self,
            answer_names=answer_names(self.classes),
            month_plot=self._month_plot() if len(self.months) > 1 else None,
            roc_plot=roc_plot,
            calibration_plot=calibration_plot,
        )

    def _month_plot(self) -> Markup:
        """Draws each month's figures, beside the bundle's for the model that answered most."""
        names = [
            name for name in self.main_figures if name not in ("auroc", "rule_out_sensitivity")
        ]
        busiest = max(self.models, key=lambda model: model.follow_up.answered)
        months = list(self.months)
        with plot(height_inches=2.5, columns=len(names)) as chart:
            for axes, name in zip(chart.panels, names, strict=True):
                for position, month in enumerate(self.months.values()):
                    if figure := month.fair_figures.get(name):
                        axes.vlines(position, figure.low, figure.high, color=ACCENT, alpha=0.5)
                        axes.plot(position, figure.value, "o", color=ACCENT, ms=4, clip_on=False)
                if in_bundle := busiest.bundle_figures.get(name):
                    axes.axhline(in_bundle.value, color=MUTED, linestyle="--", linewidth=1)
                is_rare = name in ("indeterminate_rate", "refusal_rate")
                top = max(0.1, axes.get_ylim()[1]) if is_rare else 1
                title = name.replace("_", " ").capitalize()
                axes.set(title=title, ylim=(0, top), xlim=(-0.5, len(months) - 0.5))
                ticks = np.arange(0, len(months), -(-len(months) // 3))
                axes.set_xticks(ticks, [months[tick] for tick in ticks])
                axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 10]))
                axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return chart.svg


def _plain(counts: Counter[str]) -> dict[str, int]:
    return {str(reason): count for reason, count in counts.items()}
