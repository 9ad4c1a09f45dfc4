"""Copies of a patient's specimen add no certainty."""

import numpy as np
import pytest

from labwatt.evaluation.answers import Answers
from labwatt.evaluation.clusters import allowing_for_patients


def test_five_copies_of_each_specimen_give_the_intervals_of_one():
    random = np.random.default_rng(0)
    truth = np.arange(200) % 2
    risks = 1 / (1 + np.exp(0.5 - truth - random.normal(size=200)))
    probabilities = np.column_stack([1 - risks, risks])
    once = Answers.at_cutoff(truth, probabilities, 0.5).figures()

    patients = np.repeat(np.arange(200), 5)
    copied = Answers.at_cutoff(truth[patients], probabilities[patients], 0.5)
    figures = allowing_for_patients(copied.figures(), copied, patients)
    for name, figure in once.items():
        assert dict(figures[name]) == pytest.approx(dict(figure), abs=0.012), name


def test_a_mistake_never_raises_the_lower_bound_where_patients_repeat():
    truth, patients = np.repeat([0, 1], 20), np.repeat(np.arange(10), 4)

    def area(risks):
        answers = Answers.at_cutoff(truth, np.column_stack([1 - risks, risks]), 0.5)
        return allowing_for_patients(answers.figures(), answers, patients)["auroc"]

    risks = np.linspace(0.1, 0.9, 40)
    perfect = area(risks)
    risks[[19, 20]] = risks[[20, 19]]
    assert area(risks).value < 1
    assert area(risks).low <= perfect.low
