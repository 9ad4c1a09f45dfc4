"""Widens intervals where several specimens come from one patient.

Such specimens tend to be right or wrong together, so they say less than as many patients would.
The design effect is how many times larger that makes a figure's variance.
"""

import math

import numpy as np
from scipy.stats import rankdata

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.evaluation.roc import auroc


def allowing_for_patients(
    figures: dict[str, Figure], answers: Answers, patients: Integers
) -> dict[str, Figure]:
    """Returns the figures with wider intervals. `patients` numbers each specimen's patient."""
    if len(np.unique(patients)) == len(patients):
        return figures
    truth, called = answers.truth, answers.called
    right, everyone = called == truth, np.ones(len(truth), bool)
    counted_and_among = {
        "accuracy": (right, everyone),
        "refusal_rate": (~answers.answered, everyone),
        "sensitivity": (right, truth == 1),
        "specificity": (right, truth == 0),
        "ppv": (right, called == 1),
        "npv": (right, called == 0),
        "positive_rate": (called == 1, answers.answered),
    }
    widened = dict(figures)
    for name in figures.keys() & counted_and_among.keys():
        counted, among = counted_and_among[name]
        widened[name] = _share(counted[among], patients[among])
    if "auroc" in figures:
        widened["auroc"] = _auroc(figures["auroc"], answers, patients[answers.answered])
    for name in figures.keys() & {"ppv_at_prevalence", "npv_at_prevalence"}:
        effect = _design_effect(right - right.mean(), patients)
        widened[name] = _stretched(figures[name], effect)
    return widened


def _design_effect(deviations: Floats, patients: Integers) -> float:
    if not deviations.any():
        # Nothing shows how alike a patient's specimens are, so they are taken to be the same.
        deviations = np.ones(len(patients))
    by_patient = np.bincount(patients, deviations)
    return max(1.0, float(np.square(by_patient).sum() / np.square(deviations).sum()))


def _share(counted: Flags, patients: Integers) -> Figure:
    """Returns a share with Wilson's interval for the effective number of independent specimens."""
    share = float(counted.mean())
    worth = math.ceil(len(counted) / _design_effect(counted.astype(np.float64) - share, patients))
    low = wilson(math.floor(share * worth), worth).low
    high = wilson(math.ceil(share * worth), worth).high
    return Figure(value=share, low=low, high=high)


def _auroc(figure: Figure, answers: Answers, patients: Integers) -> Figure:
    """Returns the stretched area, whose lower bound is never above a perfect model's."""
    area = _stretched(figure, _design_effect(_influence_on_auroc(answers), patients))
    truth = answers.truth[answers.answered]
    perfect = auroc(truth, np.eye(answers.probabilities.shape[1])[truth])
    perfect = _stretched(perfect, _design_effect(np.zeros(len(truth)), patients))
    return Figure(value=area.value, low=min(area.low, perfect.low), high=area.high)


def _stretched(figure: Figure, design_effect: float) -> Figure:
    factor = math.sqrt(design_effect)
    low = figure.value - factor * (figure.value - figure.low)
    high = figure.value + factor * (figure.high - figure.value)
    return Figure(value=figure.value, low=max(low, 0.0), high=min(high, 1.0))


def _influence_on_auroc(answers: Answers) -> Floats:
    """Returns DeLong's placement of each answered specimen, centred and summed over classes."""
    truth = answers.truth[answers.answered]
    influence = np.zeros(len(truth))
    for label in np.unique(truth):
        scores = answers.probabilities[answers.answered, label]
        ranks = rankdata(scores)
        for side, sign in ((truth == label, 1), (truth != label, -1)):
            share_of_others_below = (ranks[side] - rankdata(scores[side])) / (~side).sum()
            centred = share_of_others_below - share_of_others_below.mean()
            influence[side] += sign * centred / side.sum()
    return influence
