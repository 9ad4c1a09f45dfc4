"""Compares two sets of answers for the same specimens, such as those of two versions.

Both sets meet the same easy and hard specimens, so a paired test sees a smaller change than their
two intervals would. Where specimens share a patient, every test allows for the design effect.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy.special import betainc

from labwatt.core.arrays import Flags, Integers
from labwatt.evaluation.answers import REFUSED, Answers, answer_names
from labwatt.evaluation.clusters import design_effect_of
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import Z_95
from labwatt.evaluation.roc import area_and_influence, auroc_difference

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class PairedChange:
    """One figure in the old and the new answers, with a paired test of the difference."""

    old: float
    new: float
    # This is the new figure less the old one.
    change: Figure
    p_value: float

    @property
    def is_clear(self) -> bool:
        """Whether the change is more than chance explains."""
        return self.p_value < SIGNIFICANCE

    def verdict(self, lower_is_better: bool) -> str:
        """Returns "better", "worse" or "no clear change"."""
        if not self.is_clear:
            return "no clear change"
        return "worse" if (self.change.value > 0) == lower_is_better else "better"

    def summary(self) -> dict[str, object]:
        """Returns the change as plain values, ready for JSON."""
        return asdict(self) | {"change": dict(self.change)}


@dataclass(frozen=True)
class LabelChange:
    """How many specimens of one true class went from one answer to another."""

    truth: int
    # Each of these two is a class, `REFUSED` or `INDETERMINATE`.
    old: int
    new: int
    specimens: int

    @property
    def effect(self) -> str:
        """Says what the change does for these specimens. No label is better than a wrong one."""
        if self.truth in (self.old, self.new):
            return "now right" if self.new == self.truth else "no longer right"
        if (self.old >= 0) == (self.new >= 0):
            return "right in neither"
        return "now wrong" if self.new >= 0 else "no longer wrong"


@dataclass(frozen=True)
class PairedComparison:
    """What changes when new answers replace old ones."""

    specimens: int
    # By figure: "auroc", then "sensitivity" and "specificity", or with many classes "accuracy",
    # then those of a grey zone, and "refusal_rate". Any that the specimens cannot give is left out.
    changes: dict[str, PairedChange]
    # The positions of the specimens whose answer differs, and those specimens counted by kind.
    changed_rows: Integers
    label_changes: list[LabelChange]

    @property
    def newly_refused(self) -> int:
        """The number of specimens that only the new answers refuse."""
        return sum(each.specimens for each in self.label_changes if each.new == REFUSED)

    @property
    def no_longer_refused(self) -> int:
        """The number of specimens that only the old answers refuse."""
        return sum(each.specimens for each in self.label_changes if each.old == REFUSED)

    def verdict(self, figure: str) -> str:
        """Returns "better", "worse" or "no clear change" for one of the figures in `changes`."""
        return self.changes[figure].verdict(lower_is_better=figure.endswith("_rate"))

    def summary(self, classes: Sequence[str]) -> dict[str, object]:
        """Returns the comparison as plain values, ready for JSON."""
        changes = {name: each.summary() for name, each in self.changes.items()}
        names, moves = answer_names(classes), []
        for move in self.label_changes:
            named = {"truth": names[move.truth], "old": names[move.old], "new": names[move.new]}
            moves.append(asdict(move) | named)
        return {
            "changes": changes,
            "changed": len(self.changed_rows),
            "label_changes": moves,
            "newly_refused": self.newly_refused,
            "no_longer_refused": self.no_longer_refused,
        }


def compare_answers(
    old: Answers, new: Answers, patients: Integers | None = None
) -> PairedComparison:
    """Compares answers for the same specimens, which both must have in the same order.

    `patients` numbers each specimen's patient, from 0. Without it, each has a patient of its own.
    """
    if not np.array_equal(old.truth, new.truth):
        raise ValueError("The two sets of answers are not for the same specimens.")
    if patients is None:
        patients = np.arange(len(new.truth))

    changes = {}
    both = old.scored & new.scored
    if len(np.unique(new.truth[both])) > 1:
        changes["auroc"] = _delong(old.take(both), new.take(both), patients[both])
    has_zone = old.has_zone or new.has_zone
    old_shares, new_shares = (replace(each, zoned=has_zone).shares() for each in (old, new))
    names = ["sensitivity", "specificity"] if new.class_count == 2 else ["accuracy"]
    if has_zone:
        names += ["rule_out_sensitivity", "rule_in_specificity", "indeterminate_rate"]
    for name in (*names, "refusal_rate"):
        among = new_shares[name].among
        if among.any():
            counted = old_shares[name].counted[among], new_shares[name].counted[among]
            changes[name] = _mcnemar(*counted, patients[among])

    changed_rows = np.flatnonzero(old.called != new.called)
    moves = np.column_stack([new.truth, old.called, new.called])[changed_rows]
    kinds, counts = np.unique(moves, axis=0, return_counts=True)
    label_changes = []
    for (truth, before, after), count in zip(kinds.tolist(), counts.tolist(), strict=True):
        label_changes.append(LabelChange(truth, before, after, count))
    label_changes.sort(key=lambda each: (-each.truth, -each.specimens))
    return PairedComparison(len(new.truth), changes, changed_rows, label_changes)


def _delong(old: Answers, new: Answers, patients: Integers) -> PairedChange:
    """Compares the AUROC of specimens that both sets scored, by DeLong's paired test."""
    old_area, old_influence = area_and_influence(old.truth, old.probabilities)
    new_area, new_influence = area_and_influence(new.truth, new.probabilities)
    effect = design_effect_of(new_influence - old_influence, patients)
    change, p_value = auroc_difference(new.truth, new.probabilities, old.probabilities, effect)
    return PairedChange(old_area, new_area, change, p_value)


def _mcnemar(old: Flags, new: Flags, patients: Integers) -> PairedChange:
    """Compares two shares by McNemar's exact test, with the interval of Bonett and Price.

    Every count is divided by the design effect, to give what the specimens are worth as
    independent ones.
    """
    moves = new.astype(np.float64) - old
    effect = design_effect_of(moves, patients)
    gained, lost = float((moves > 0).sum()) / effect, float((moves < 0).sum()) / effect
    # This is the tail of the binomial distribution, in a form that allows fractions of a specimen.
    tail = betainc(max(gained, lost), min(gained, lost) + 1, 0.5) if moves.any() else 1.0

    total = len(moves) / effect + 2
    rise, fall = (gained + 1) / total, (lost + 1) / total
    margin = Z_95 * math.sqrt((rise + fall - (rise - fall) ** 2) / total)
    value = float(moves.mean())
    low, high = min(value, rise - fall - margin), max(value, rise - fall + margin)
    change = Figure(value=value, low=max(-1.0, low), high=min(1.0, high))
    return PairedChange(float(old.mean()), float(new.mean()), change, min(1.0, 2 * float(tail)))
