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


@dataclass(frozen=True)
class Verified:
    model: pb.Model
    answers: Answers
    figures: dict[str, Figure]
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @cached_property
    def bundle_figures(self) -> dict[str, Figure]:
        return figures_of(self.model)


def figures_of(model: pb.Model) -> dict[str, Figure]:
    """The held-out figures that the model's bundle gives."""
    figures = model.figures.items()
    return {name: Figure(value=f.value, low=f.low, high=f.high) for name, f in figures}


@dataclass(frozen=True)
class Verification:
    task: pb.Task
    # The default model first.
    models: list[Verified]
    # By field and kind.
    refusals: Counter[tuple[str, str]]
    source: str
    # By name, of the files that were read.
    sha256_by_file: dict[str, str]
    without_outcome: int

    @property
    def specimens(self) -> int:
        return len(self.models[0].answers.truth)

    @property
    def accepted(self) -> list[str]:
        return [each.model.name for each in self.models if each.passed]

    def html(self) -> str:
        first = self.models[0].answers
        drawn = {each.model.name: each.answers for each in self.models[:_MOST_MODELS_DRAWN]}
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
