"""What a model of two classes would do at other cutoffs than its own."""

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.clusters import share_of
from labwatt.evaluation.figure import Figure

_ROUND_CUTOFFS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def figures_by_cutoff(answers: Answers, patients: Integers) -> dict[float, dict[str, Figure]]:
    """Returns `figures_as_answered` at each round cutoff that splits the specimens."""
    probabilities = np.where(answers.scored[:, None], answers.probabilities, np.nan)
    table = {}
    for cutoff in _ROUND_CUTOFFS:
        moved = Answers.at_cutoff(answers.truth, probabilities, cutoff)
        if all(share.among.any() for share in moved.shares().values()):
            table[cutoff] = figures_as_answered(moved, patients)
    return table


def figures_as_answered(answers: Answers, patients: Integers) -> dict[str, Figure]:
    """Returns the figures that are shares, and "answered_positive", a share of all specimens.

    That differs from "positive_rate", which leaves out the specimens that got no label.
    """
    figures = {"answered_positive": share_of(answers.called == 1, patients)}
    for name, (counted, among) in answers.shares().items():
        if among.any():
            figures[name] = share_of(counted[among], patients[among])
    return figures


def net_benefit(truth: Integers, risks: Floats, thresholds: Floats) -> Floats:
    """Returns the net benefit, by Vickers and Elkin, of acting on risks at or above each threshold.

    It is the true positives per specimen, less the false ones weighted by the threshold's odds.
    A risk of NaN, which is a refusal, is not acted on.
    """
    benefits = []
    for threshold in thresholds:
        acted_on = truth[risks >= threshold]
        found = int(acted_on.sum())
        benefits.append(found - (len(acted_on) - found) * threshold / (1 - threshold))
    return np.asarray(np.array(benefits) / len(truth))
