"""Everything that a page says about one model's answers, for training, `verify` and `review`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.evaluation.answers import INDETERMINATE, REFUSED, Answers
from labwatt.evaluation.clusters import allowing_for_patients
from labwatt.evaluation.figure import Figure, plain_figures
from labwatt.evaluation.grouping import Grouping
from labwatt.evaluation.likelihood import LikelihoodRatio, likelihood_ratios
from labwatt.evaluation.reliability import calibration_line
from labwatt.evaluation.subgroups import LEAST_GAP, Gap, Subgroup, find_gaps, subgroups_of
from labwatt.evaluation.thresholds import figures_as_answered, figures_by_cutoff


@dataclass(frozen=True, repr=False)
class Performance:
    """How one model did on some specimens. Each part is worked out when it is first asked for."""

    answers: Answers
    classes: Sequence[str]
    # This numbers each specimen's patient, from 0. Without it, each has a patient of its own.
    patients: Integers | None = None
    groupings: Sequence[Grouping] = ()
    least_gap: float = LEAST_GAP

    @property
    def is_binary(self) -> bool:
        """Whether the task has two classes, of which the second is the positive one."""
        return len(self.classes) == 2

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """Sensitivity, AUROC and the like, by name."""
        return allowing_for_patients(self.answers.figures(), self.answers, self._patients)

    @cached_property
    def likelihood_ratios(self) -> dict[str, LikelihoodRatio]:
        """The ratio of each answer that was given, in a task of two classes."""
        return likelihood_ratios(self.answers, self._patients)

    @cached_property
    def calibration(self) -> dict[str, Figure]:
        """The calibration "slope" and "intercept", where specimens of two classes can give them."""
        if not self.is_binary:
            return {}
        rows = self.answers.scored
        happened, risks = self.answers.truth[rows] == 1, self.answers.probabilities[rows, 1]
        return calibration_line(happened, risks, self._patients[rows])

    @cached_property
    def figures_by_cutoff(self) -> dict[float, dict[str, Figure]]:
        """The figures that round cutoffs would give, in a task of two classes."""
        if not self.is_binary:
            return {}
        return figures_by_cutoff(self.answers, self._patients)

    @cached_property
    def figures_as_answered(self) -> dict[str, Figure]:
        """The same figures for the cutoffs in use, to set beside `figures_by_cutoff`."""
        return figures_as_answered(self.answers, self._patients)

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """The figures of each group of specimens."""
        return subgroups_of(self.answers, self._patients, self.groupings)

    @cached_property
    def gaps(self) -> list[Gap]:
        """The figures that are clearly lower in some group than in the other specimens."""
        return find_gaps(self.answers, self.classes, self._patients, self.groupings, self.least_gap)

    @cached_property
    def missed_classes(self) -> list[str]:
        """Those of many classes of which under half are found, which a high accuracy can hide."""
        if self.is_binary:
            return []
        counts = self.answers.confusion
        is_missed = 2 * counts.diagonal() < counts.sum(axis=1)
        return list(compress(self.classes, is_missed))

    def missed_class_warnings(self, model: str) -> list[str]:
        """Returns one sentence with the counts of the `missed_classes`, if there are any."""
        phrases = []
        for name in self.missed_classes:
            index = list(self.classes).index(name)
            row = self.answers.confusion[index]
            phrases.append(f"{row[index]:,} of the {row.sum():,} that are {name!r}")
        return [f"{model} finds only {', '.join(phrases)}."] if phrases else []

    def of_class(self, index: int) -> "Performance":
        """Returns the performance for one of many classes, as the positive one against the rest."""
        answers, name = self.answers, self.classes[index]
        risks = answers.probabilities[:, index]
        called = np.where(answers.answered, answers.called == index, answers.called)
        truth = (answers.truth == index).astype(int)
        scores, effect = np.column_stack([1 - risks, risks]), answers.auroc_design_effect
        one_class = Answers(truth, scores, called, auroc_design_effect=effect)
        return Performance(one_class, [f"not {name}", name], self.patients)

    def summary(self) -> dict[str, object]:
        """Returns all of it as plain values, ready for JSON. An infinite ratio is None."""
        counts = {}
        for name, row in zip(self.classes, self.answers.confusion.tolist(), strict=True):
            counts[name] = {
                "answered": dict(zip(self.classes, row, strict=False)),
                "indeterminate": row[INDETERMINATE],
                "refused": row[REFUSED],
            }
        return {
            "gaps": [plain_gap(gap) for gap in self.gaps],
            "missed_classes": self.missed_classes,
            "figures": plain_figures(self.figures),
            "counts": counts,
            "likelihood_ratios": {
                name: _finite(asdict(ratio)) for name, ratio in self.likelihood_ratios.items()
            },
            "calibration": plain_figures(self.calibration),
            "subgroups": [self._plain_subgroup(each) for each in self.subgroups],
        }

    @property
    def _patients(self) -> Integers:
        return np.arange(len(self.answers.truth)) if self.patients is None else self.patients

    def _plain_subgroup(self, subgroup: Subgroup) -> dict[str, object]:
        return {
            "column": subgroup.column,
            "level": subgroup.level,
            "specimens": dict(zip(self.classes, subgroup.class_sizes, strict=True)),
            "figures": plain_figures(subgroup.figures),
        }


def plain_gap(gap: Gap) -> dict[str, object]:
    """Returns a gap's counts and its two figures as plain values, ready for JSON."""
    return asdict(gap) | {"value": gap.value, "others_value": gap.others_value}


def _finite(numbers: Mapping[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in numbers.items()}
