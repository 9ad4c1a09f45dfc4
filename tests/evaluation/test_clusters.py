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
