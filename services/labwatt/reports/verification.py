"""The page on which a site signs for a version's models."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labwatt.core.formats import printable
from labwatt.evaluation.answers import Answers, answer_names
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.paired import PairedComparison
from labwatt.evaluation.performance import Performance, plain_gap
from labwatt.evaluation.subgroups import gap_sentences
from labwatt.reports import curves
from labwatt.reports.page import render
from labwatt.reports.verdicts import ModelVerdict, VersionVerdict

_MOST_MODELS_DRAWN = 4


class DiscordantSpecimen(NamedTuple):
    """A specimen that got a wrong label, or was refused."""

    id: str
    truth: str
    # This is a class, or "refused".
    answer: str
    # This is the positive class's, or with many classes the answer's. A refusal has none.
    probability: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class VerifiedModel(ModelVerdict):
    """How one model did on a site's specimens, and whether that meets the site's limits."""

    performance: Performance
    # With `against`: what changes from the other version.
    comparison: PairedComparison | None = None

    @property
    def answers(self) -> Answers:
        """The model's answer for each specimen that has an outcome."""
        return self.performance.answers

    @property
    def figures(self) -> dict[str, Figure]:
        """The figures on the site's specimens, by name."""
        return self.performance.figures

    def __repr__(self) -> str:
        has_gap = self.passed and self.performance.gaps
        return super().__repr__() + (" overall, but has a gap between groups" if has_gap else "")


@dataclass(frozen=True, repr=False, kw_only=True)
class Verification(VersionVerdict[VerifiedModel]):
    """How a version's models did on a site's own specimens."""

    # The id of each specimen that has an outcome.
    ids: Sequence[str]
    # The number of refused specimens, by the field at fault and the reason.
    refusals: Counter[tuple[str, str]]
    # A phrase that gives the specimens' dates, or "" if the file has none.
    period: str
    unused_columns: Sequence[str]
    # The number of specimens that were left out because their outcome is not known.
    without_outcome: int

    @property
    def specimens(self) -> int:
        """The number of specimens that the figures come from."""
        return len(self.models[0].answers.truth)

    @property
    def has_zone(self) -> bool:
        """Whether any of the models has a grey zone."""
        return any(each.answers.has_zone for each in self.models)

    @property
    def performances(self) -> dict[str, Performance]:
        """Each model's counts, figures and subgroups, by its name."""
        return {each.name: each.performance for each in self.models}

    @property
    def gaps(self) -> list[str]:
        """A sentence for each group of patients in which some model does clearly worse."""
        return gap_sentences({each.name: each.performance.gaps for each in self.models})

    @property
    def missed_class_warnings(self) -> list[str]:
        """A sentence for each model that misses most specimens of some of many classes."""
        warnings = []
        for each in self.models:
            warnings += each.performance.missed_class_warnings(each.name)
        return warnings

    def discordant(self, model: VerifiedModel | None = None) -> list[DiscordantSpecimen]:
        """Returns the specimens that a model, by default the first, got wrong or refused.

        They are in order of true class and then of answer, with the surest mistakes first.
        """
        answers, names = (model or self.models[0]).answers, answer_names(self.task.classes)
        mislabelled = answers.answered & (answers.called != answers.truth)
        wrong = np.flatnonzero(mislabelled | ~answers.scored)
        truth, called = answers.truth[wrong], answers.called[wrong]
        sureness = answers.probabilities[wrong, np.maximum(called, 0)]
        specimens = []
        for row in wrong[np.lexsort((-sureness, -called, -truth))].tolist():
            answer, probability = int(answers.called[row]), None
            if answer >= 0:
                about = 1 if answers.class_count == 2 else answer
                probability = float(answers.probabilities[row, about])
            named = names[answers.truth[row]], names[answer]
            specimens.append(DiscordantSpecimen(self.ids[row], *named, probability))
        return specimens

    def summary(self) -> dict[str, object]:
        """Returns the figures and the verdicts as plain values, ready for JSON."""
        gaps = []
        for each in self.models:
            gaps += [{"model": each.name} | plain_gap(gap) for gap in each.performance.gaps]
        return self.verdict_summary() | {
            "gaps": gaps,
            "bundle_gaps": list(self.task.gaps),
            "specimens": self.specimens,
            "without_outcome": self.without_outcome,
            "models": list(map(self._summary_of, self.models)),
        }

    def _summary_of(self, model: VerifiedModel) -> dict[str, object]:
        summary = model.verdict_summary() | model.performance.summary()
        if self.against and model.comparison:
            other = {"version": self.against.version, "model": model.compared_with}
            summary["against"] = other | model.comparison.summary(self.task.classes)
        return summary

    def __repr__(self) -> str:
        task = self.task
        heading = f"Version {task.version} of {task.name}, on {self.specimens:,} specimens:"
        gaps = [f"GAP: {printable(sentence)}" for sentence in self.gaps]
        gaps += [f"GAP in training: {printable(sentence)}" for sentence in task.gaps]
        missed = map(printable, self.missed_class_warnings)
        return "\n  ".join([heading, *map(repr, self.models), *missed, *gaps])

    def html(self) -> str:
        """Returns the page to sign, which needs no other file."""
        drawn = {each.name: each.answers for each in self.models[:_MOST_MODELS_DRAWN]}
        discordant: dict[tuple[str, str], list[DiscordantSpecimen]] = {}
        for specimen in self.discordant():
            discordant.setdefault((specimen.truth, specimen.answer), []).append(specimen)
        return render(
            "verification.html",
            page=self,
            task=self.task,
            plots=curves.clinical_plots(drawn, self.task.classes),
            discordant=discordant,
        )
