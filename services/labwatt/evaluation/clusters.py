"""Widens intervals where several specimens come from one patient.

Such specimens tend to be right or wrong together, so they say less than as many patients would.
The design effect is how many times larger that makes a figure's variance.
"""

import math

import numpy as np

from labwatt.core.arrays import Flags, Floats, Integers
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.evaluation.roc import area_and_influence, auroc


def allowing_for_patients(
    figures: dict[str, Figure], answers: Answers, patients: Integers
) -> dict[str, Figure]:
    """Returns the figures with wider intervals. `patients` numbers each specimen's patient."""
    if not _any_repeats(patients):
        return figures
    widened = dict(figures)
    for name, (counted, among) in answers.shares().items():
        if name in figures:
            widened[name] = share_of(counted[among], patients[among])
    if "auroc" in figures:
        scored = answers.scored
        widened["auroc"] = _auroc(figures["auroc"], answers.take(scored), patients[scored])
    for name in figures.keys() & {"ppv_at_prevalence", "npv_at_prevalence"}:
        right = answers.called == answers.truth
        effect = design_effect_of(right - right.mean(), patients)
        widened[name] = _stretched(figures[name], effect)
    return widened


def design_effect_of(deviations: Floats, patients: Integers) -> float:
    """Returns how many times larger patients make the variance of a sum of these deviations."""
    if not deviations.any():
        # Nothing shows how alike a patient's specimens are, so they are taken to be the same.
        deviations = np.ones(len(patients))
    by_patient = np.bincount(patients, deviations)
    return max(1.0, float(np.square(by_patient).sum() / np.square(deviations).sum()))


def share_of(counted: Flags, patients: Integers) -> Figure:
    """Returns a share with Wilson's interval for the effective number of independent specimens."""
    if not _any_repeats(patients):
        return wilson(int(counted.sum()), len(counted))
    share = float(counted.mean())
    worth = math.ceil(len(counted) / design_effect_of(counted.astype(np.float64) - share, patients))
    low = wilson(math.floor(share * worth), worth).low
    high = wilson(math.ceil(share * worth), worth).high
    return Figure(value=share, low=low, high=high)


def _any_repeats(patients: Integers) -> bool:
    return bool(np.bincount(patients).max(initial=0) > 1)


def _auroc(figure: Figure, answers: Answers, patients: Integers) -> Figure:
    """Returns the stretched area, whose lower bound is never above a perfect model's."""
    truth = answers.truth
    _, influence = area_and_influence(truth, answers.probabilities)
    area = _stretched(figure, design_effect_of(influence, patients))
    perfect = auroc(truth, np.eye(answers.class_count)[truth])
    perfect = _stretched(perfect, design_effect_of(np.zeros(len(truth)), patients))
    return Figure(value=area.value, low=min(area.low, perfect.low), high=area.high)


def _stretched(figure: Figure, design_effect: float) -> Figure:
    factor = math.sqrt(design_effect)
    low = figure.value - factor * (figure.value - figure.low)
    high = figure.value + factor * (figure.high - figure.value)
    return Figure(value=figure.value, low=max(low, 0.0), high=min(high, 1.0))
