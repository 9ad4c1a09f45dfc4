"""The page on which a site signs for a version's models."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labwatt.evaluation.acceptance import Check
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.figure import Figure
from labwatt.reports import curves
from labwatt.reports.page import render
from labwatt_client import pb

_MOST_MODELS_DRAWN = 4


@dataclass(frozen=True, repr=False)
class VerifiedModel:
    """How one model did on a site's specimens, and whether that meets the site's limits."""

    model: pb.Model
    answers: Answers
    figures: dict[str, Figure]
    checks: list[Check]

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def failed_checks(self) -> list[Check]:
        """The limits that the model misses."""
        return [check for check in self.checks if not check.passed]

    @property
    def passed(self) -> bool:
        """Whether the model meets every limit."""
        return not self.failed_checks

    @cached_property
    def bundle_figures(self) -> dict[str, Figure]:
        """The figures that training reported, to set beside the site's."""
        return figures_of(self.model)

    def __repr__(self) -> str:
        if self.passed:
            return f"{self.name} meets the limits"
        return f"{self.name} fails {'; '.join(map(str, self.failed_checks))}"


def figures_of(model: pb.Model) -> dict[str, Figure]:
    """Returns the held-out figures that the model's bundle gives."""
    figures = model.figures.items()
    return {name: Figure(value=f.value, low=f.low, high=f.high) for name, f in figures}


@dataclass(frozen=True, repr=False)
class Verification:
    """How a version's models did on a site's own specimens."""

    task: pb.Task
    # The default model comes first.
    models: list[VerifiedModel]
    # The number of refused specimens, by the field at fault and the reason.
    refusals: Counter[tuple[str, str]]
    # The store or the server that answered.
    source: str
    # The checksum of each table that was read, by its name.
    sha256_by_file: dict[str, str]
    # The number of specimens that were left out because their outcome is not known.
    without_outcome: int
    notices: list[str]

    @property
    def specimens(self) -> int:
        """The number of specimens that the figures come from."""
        return len(self.models[0].answers.truth)

    @property
    def accepted(self) -> list[str]:
        """The names of the models that meet every limit."""
        return [each.name for each in self.models if each.passed]

    @property
    def passed(self) -> bool:
        """Whether every model meets every limit."""
        return all(each.passed for each in self.models)

    def summary(self) -> dict[str, object]:
        """Returns the figures and the verdicts as plain values, ready for JSON."""
        models = []
        for each in self.models:
            models.append(
                {
                    "model": each.name,
                    "passed": each.passed,
                    "failed_checks": [str(check) for check in each.failed_checks],
                    "figures": _as_plain(each.figures),
                    "bundle_figures": _as_plain(each.bundle_figures),
                }
            )
        return {
            "task": self.task.name,
            "version": self.task.version,
            "specimens": self.specimens,
            "without_outcome": self.without_outcome,
            "models": models,
        }

    def __repr__(self) -> str:
        task = self.task
        heading = f"Version {task.version} of {task.name}, on {self.specimens:,} specimens:"
        return "\n  ".join([heading, *map(repr, self.models)])

    def html(self) -> str:
        """Returns the page to sign, which needs no other file."""
        first = self.models[0].answers
        drawn = {each.name: each.answers for each in self.models[:_MOST_MODELS_DRAWN]}
        binary, comparable = len(self.task.classes) == 2, "auroc" in self.models[0].figures
        roc_plot = calibration_plot = None
        if comparable:
            by_class = curves.class_roc_plot
            roc_plot = curves.roc_plot(drawn) if binary else by_class(first, self.task.classes)
            calibration_plot = curves.calibration_plot(drawn)
        return render(
            "verification.html",
            page=self,
            task=self.task,
            binary=binary,
            class_sizes=np.bincount(first.truth, minlength=len(self.task.classes)).tolist(),
            roc_plot=roc_plot,
            calibration_plot=calibration_plot,
        )


def _as_plain(figures: dict[str, Figure]) -> dict[str, dict[str, float]]:
    return {name: dict(figure) for name, figure in figures.items()}
