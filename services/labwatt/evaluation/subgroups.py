"""Figures for groups of specimens, such as men and women, and the gaps between them.

A page of subgroups makes dozens of comparisons, so some differ by chance. A difference is called a
gap only if it is both large and more than chance explains among all of its column's comparisons.
Each column is judged alone, so that asking for figures by ward cannot hide a gap between the sexes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core import formats
from labwatt.core.arrays import Flags, Integers
from labwatt.evaluation.answers import Answers, Share
from labwatt.evaluation.clusters import allowing_for_patients, design_effect_of
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.grouping import Grouping

# A group's figure must be this far below the other specimens' to be a gap. Any model that uses sex
# or age as a risk factor has smaller differences, and to warn of those would blunt the warning.
LEAST_GAP = 0.20
# This is enough if it makes errors twice as common, as a fall from 95% to 85% does.
LEAST_GAP_THAT_DOUBLES_ERRORS = 0.10
# A column with no gap is said to have one at most this often, however many groups it has.
# Sex and age together then come to 1%. That is stricter than the usual 5%, since a page covers
# several models.
FALSE_ALARM_RATE = 0.005
# With fewer specimens of a class than this on either side, no comparison is made.
LEAST_COMPARED = 5

# These are compared in a task of two classes. A missed case does most harm, so it comes first.
_TITLE_BY_FIGURE = {
    "sensitivity": "sensitivity",
    "rule_out_sensitivity": "rule-out sensitivity",
    "specificity": "specificity",
    "rule_in_specificity": "rule-in specificity",
}


@dataclass(frozen=True)
class Subgroup:
    """The figures of the specimens that have one value in one column."""

    column: str
    level: str
    # There is a count of specimens for each true class.
    class_sizes: list[int]
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Gap:
    """A figure that is clearly lower in one group than in the other specimens."""

    column: str
    level: str
    # This is a phrase such as "sensitivity", or with many classes "sensitivity for 'viral'".
    figure: str
    # The right answers in the group, and the specimens that they are among.
    right: int
    specimens: int
    # The same for all the other specimens.
    others_right: int
    others: int
    # This is their level, if they all have one. Otherwise it is empty.
    others_level: str
    # This is adjusted for all the comparisons that were made in the column.
    p_value: float

    @property
    def value(self) -> float:
        """The figure in the group."""
        return self.right / self.specimens

    @property
    def others_value(self) -> float:
        """The figure in all the other specimens."""
        return self.others_right / self.others

    @property
    def size(self) -> float:
        """How far the group's figure is below the others'."""
        return self.others_value - self.value

    def __str__(self) -> str:
        own, others = formats.percent(self.value, 0), formats.percent(self.others_value, 0)
        rest = f"where it is {self.others_level}" if self.others_level else "in the others"
        return (
            f"{self.figure} is {own} where {self.column} is {self.level} "
            f"({self.right:,} of {self.specimens:,}), against {others} {rest} "
            f"({self.others_right:,} of {self.others:,})"
        )


def subgroups_of(
    answers: Answers, patients: Integers, groupings: Sequence[Grouping]
) -> list[Subgroup]:
    """Returns the figures of every group that has a specimen, column by column."""
    subgroups = []
    for grouping in groupings:
        for index in np.unique(grouping.level_of):
            members = grouping.level_of == index
            own = answers.take(members)
            figures = allowing_for_patients(own.figures(), own, patients[members])
            level = grouping.levels[index]
            subgroups.append(Subgroup(grouping.column, level, own.class_sizes, figures))
    return subgroups


def find_gaps(
    answers: Answers,
    classes: Sequence[str],
    patients: Integers,
    groupings: Sequence[Grouping],
    least_gap: float = LEAST_GAP,
) -> list[Gap]:
    """Returns the gaps, figure by figure and with the surest first."""
    shares = _compared_shares(answers, classes)
    gaps = []
    for grouping in groupings:
        gaps += _gaps_in(grouping, shares, patients, least_gap)
    return sorted(gaps, key=lambda gap: (list(shares).index(gap.figure), gap.p_value))


def _gaps_in(
    grouping: Grouping, shares: Mapping[str, Share], patients: Integers, least_gap: float
) -> list[Gap]:
    """Sets each group of a column against all the other specimens.

    The test is Fisher's exact one, one-sided, with Bonferroni's adjustment.
    """
    comparisons = []
    for figure, (_, among) in shares.items():
        sizes = np.bincount(grouping.level_of[among], minlength=len(grouping.levels))
        for index, size in enumerate(sizes):
            if min(size, sizes.sum() - size) >= LEAST_COMPARED:
                comparisons.append((figure, index))

    gaps = []
    for figure, index in comparisons:
        right, among = shares[figure]
        level_of = grouping.level_of[among]
        inside, is_right = level_of == index, right[among]
        own, others = is_right[inside], is_right[~inside]
        if not _is_large(float(own.mean()), float(others.mean()), least_gap):
            continue
        p_value = _fisher_p(is_right, inside, patients[among]) * len(comparisons)
        if p_value < FALSE_ALARM_RATE:
            counts = int(own.sum()), len(own), int(others.sum()), len(others)
            rest = np.unique(level_of[~inside])
            others_level = grouping.levels[rest[0]] if len(rest) == 1 else ""
            level = grouping.levels[index]
            gaps.append(Gap(grouping.column, level, figure, *counts, others_level, p_value))
    return gaps


def gap_sentences(gaps_by_model: Mapping[str, Sequence[Gap]]) -> list[str]:
    """Returns a sentence for each gap. Models that share a gap share the first one's sentence."""
    found: dict[tuple[str, str, str], dict[str, Gap]] = {}
    for model, gaps in gaps_by_model.items():
        for gap in gaps:
            found.setdefault((gap.column, gap.level, gap.figure), {})[model] = gap
    sentences = []
    for gap_by_model in found.values():
        first, *others = gap_by_model
        also = f" The gap is also in {', '.join(others)}." if others else ""
        sentences.append(f"With {first}, {gap_by_model[first]}.{also}")
    return sentences


def _compared_shares(answers: Answers, classes: Sequence[str]) -> dict[str, Share]:
    """Returns the figures to compare between groups, by their titles.

    PPV and NPV are left out, since they differ wherever the prevalence does.
    """
    shares = answers.shares()
    if len(classes) == 2:
        return {title: shares[name] for name, title in _TITLE_BY_FIGURE.items() if name in shares}
    # Each of many classes may be too small to show a gap that they all share.
    compared = {"accuracy": shares["accuracy"]}
    for index, name in enumerate(classes):
        members = answers.truth == index
        compared[f"sensitivity for {name!r}"] = Share(shares["accuracy"].counted, members)
    return compared


def _is_large(own: float, others: float, least_gap: float) -> bool:
    # Without the margin, a gap of exactly the least size could be lost to rounding.
    size = others - own + 1e-9
    return size >= least_gap or size >= max(LEAST_GAP_THAT_DOUBLES_ERRORS, 1 - others)


def _fisher_p(right: Flags, inside: Flags, patients: Integers) -> float:
    """Returns the chance of so few right answers in the group, were it like the others."""
    # SciPy's statistics are slow to import, and most files never get this far.
    from scipy.stats import hypergeom

    # The deviations are from the common share, so that one patient who is missed ten times counts
    # once even in a group with no other patient.
    deviations = right.astype(np.float64) - right.mean()
    counts = []
    for side, round_against_a_gap in ((inside, math.ceil), (~inside, math.floor)):
        size = int(side.sum())
        worth = math.ceil(size / design_effect_of(deviations[side], patients[side]) - 1e-9)
        counts += [round_against_a_gap(int(right[side].sum()) * worth / size), worth]
    own_right, own, others_right, others = counts
    return float(hypergeom.cdf(own_right, own + others, own_right + others_right, own))
