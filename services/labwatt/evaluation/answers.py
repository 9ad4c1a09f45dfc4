"""The clinical figures of a model's answers.

A refusal is never a right answer: it counts against sensitivity, specificity and accuracy.
The predictive values describe the specimens that got a label, and AUROC those with a probability.

An indeterminate answer, in a model's grey zone, is not right either, but it is counted apart from
the refusals. Two more figures then count it the other way: `rule_out_sensitivity` takes it for a
positive answer, and `rule_in_specificity` for a negative one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import predictive_value, wilson
from labwatt.evaluation.roc import auroc

REFUSED = -1
INDETERMINATE = -2


class Share(NamedTuple):
    """Says, for each specimen, whether a figure counts it and whether it is in the denominator."""

    counted: Flags
    among: Flags


@dataclass(frozen=True)
class Answers:
    """A model's answers for some specimens, beside their true classes.

    Classes are numbered from 0. Of two classes, 1 is the positive one.
    """

    truth: Integers
    # The shape is [specimens, classes]. The rows of refused specimens are not read.
    probabilities: Floats
    # This is the class that was answered, or else REFUSED or INDETERMINATE.
    called: Integers
    # This says that the model has a grey zone, even if none of these specimens falls in it.
    zoned: bool = False
    # How many times larger AUROC's variance is than independent scores would make it.
    auroc_design_effect: float = 1.0

    @classmethod
    def at_cutoff(
        cls,
        truth: Integers,
        probabilities: Floats,
        cutoff: float | None,
        rule_out_cutoff: float | None = None,
    ) -> "Answers":
        """Chooses each specimen's class as the gateway does. A row of NaN is a refusal."""
        refused = np.isnan(probabilities).any(axis=1)
        called = calls(probabilities, cutoff, rule_out_cutoff)
        return cls(truth, probabilities, np.where(refused, REFUSED, called))

    def take(self, rows: Flags | Integers) -> "Answers":
        """Returns the answers for only these specimens."""
        parts = self.truth[rows], self.probabilities[rows], self.called[rows]
        return Answers(*parts, self.has_zone, self.auroc_design_effect)

    @property
    def has_zone(self) -> bool:
        """Whether the model has a grey zone, and so the figures that describe one."""
        return self.zoned or INDETERMINATE in self.called

    @property
    def class_count(self) -> int:
        """The number of the task's classes, whether or not each occurs here."""
        return int(self.probabilities.shape[1])

    @property
    def class_sizes(self) -> list[int]:
        """The number of specimens of each true class."""
        return [int(size) for size in np.bincount(self.truth, minlength=self.class_count)]

    @property
    def answered(self) -> Flags:
        """Whether each specimen got a label, and so was neither refused nor indeterminate."""
        return np.asarray(self.called >= 0)

    @property
    def scored(self) -> Flags:
        """Whether each specimen's probability is known, as an indeterminate one's may be."""
        return np.asarray((self.called != REFUSED) & ~np.isnan(self.probabilities[:, 0]))

    @property
    def confusion(self) -> Integers:
        """The counts by true class (rows) and answer (columns).

        After a column for each class come those of `INDETERMINATE` and `REFUSED`, which these two
        negative numbers index.
        """
        counts = np.zeros((self.class_count, self.class_count + 2), int)
        np.add.at(counts, (self.truth, self.called), 1)
        return counts

    def shares(self) -> dict[str, Share]:
        """Returns what each figure that is a share counts, by the figure's name."""
        truth, called = self.truth, self.called
        right, everyone = called == truth, np.ones(len(truth), bool)
        shares = {
            "accuracy": Share(right, everyone),
            "refusal_rate": Share(called == REFUSED, everyone),
        }
        if self.class_count == 2:
            shares |= {
                "sensitivity": Share(right, truth == 1),
                "specificity": Share(right, truth == 0),
                "ppv": Share(right, called == 1),
                "npv": Share(right, called == 0),
                "positive_rate": Share(called == 1, self.answered),
            }
        if self.has_zone:
            indeterminate = called == INDETERMINATE
            shares |= {
                "indeterminate_rate": Share(indeterminate, everyone),
                "rule_out_sensitivity": Share(right | indeterminate, truth == 1),
                "rule_in_specificity": Share(right | indeterminate, truth == 0),
            }
        return shares

    def figures(self, prevalence: float | None = None) -> dict[str, Figure]:
        """Returns the figures by name, leaving out any that these specimens cannot give.

        With a `prevalence`, it adds the predictive values that a population with that prevalence
        would see.
        """
        figures = {}
        for name, (counted, among) in self.shares().items():
            if among.any():
                figures[name] = wilson(int(counted[among].sum()), int(among.sum()))
        scored, counts = self.take(self.scored), self.confusion
        if len(np.unique(scored.truth)) > 1:
            figures["auroc"] = auroc(scored.truth, scored.probabilities, self.auroc_design_effect)
        if prevalence is not None and len(counts) == 2 and counts.sum(axis=1).all():
            figures |= _at_prevalence(counts, prevalence)
        return figures


def answer_names(classes: Sequence[str]) -> list[str]:
    """Returns the name of each column of `Answers.confusion`, which `Answers.called` indexes."""
    return [*classes, "indeterminate", "refused"]


def calls(
    probabilities: Floats, cutoff: float | None, rule_out_cutoff: float | None = None
) -> Integers:
    """Returns the class of each row: by the cutoff, or if there is none, the likeliest class.

    From `rule_out_cutoff` up to the cutoff, a row is INDETERMINATE.
    """
    if cutoff is None:
        return np.asarray(probabilities.argmax(axis=1))
    # In float32 the cutoff itself would be rounded, which the gateway does not do.
    scores = probabilities[:, 1].astype(float)
    called = (scores >= cutoff).astype(int)
    if rule_out_cutoff is not None:
        called[(scores >= rule_out_cutoff) & (scores < cutoff)] = INDETERMINATE
    return called


def _at_prevalence(counts: Integers, prevalence: float) -> dict[str, Figure]:
    sizes, cells = counts.sum(axis=1).tolist(), counts.tolist()
    figures = {}
    for name, call, share in (("ppv", 1, prevalence), ("npv", 0, 1 - prevalence)):
        if counts[:, call].any():
            other = 1 - call
            figures[f"{name}_at_prevalence"] = predictive_value(
                cells[call][call], sizes[call], cells[other][call], sizes[other], share
            )
    return figures
