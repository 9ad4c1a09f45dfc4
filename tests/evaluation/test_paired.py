"""Two sets of answers for the same specimens."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest, norm

from labwatt.evaluation.acceptance import Acceptance
from labwatt.evaluation.answers import INDETERMINATE, REFUSED, Answers
from labwatt.evaluation.paired import LabelChange, compare_answers


def answers(truth, risks):
    return Answers.at_cutoff(np.asarray(truth), np.column_stack([1 - risks, risks]), 0.5)


@pytest.fixture(scope="module")
def pair():
    random = np.random.default_rng(0)
    truth = np.arange(300) % 2
    shared = truth - 0.5 + random.normal(size=300)
    scores = shared + random.normal(size=300), shared + 0.3 * random.normal(size=300) + 0.3
    return [answers(truth, 1 / (1 + np.exp(-score))) for score in scores]


def test_sensitivity_gets_mcnemars_exact_test(pair):
    old, new = (each.called[each.truth == 1] == 1 for each in pair)
    gained, lost = int((new & ~old).sum()), int((old & ~new).sum())
    found = compare_answers(*pair).changes["sensitivity"]
    assert found.p_value == pytest.approx(binomtest(gained, gained + lost).pvalue)
    assert (found.old, found.new) == (old.mean(), new.mean())
    assert found.change.low < (gained - lost) / 150 == pytest.approx(found.change.value)


def test_auroc_gets_delongs_paired_test(pair):
    old, new = (each.probabilities[1::2, 1, None] > each.probabilities[::2, 1] for each in pair)
    wins = new.astype(float) - old
    error = np.sqrt((wins.mean(axis=0).var(ddof=1) + wins.mean(axis=1).var(ddof=1)) / 150)
    found = compare_answers(*pair).changes["auroc"]
    assert found.change.value == pytest.approx(wins.mean())
    assert found.p_value == pytest.approx(2 * norm.sf(abs(wins.mean()) / error))


def test_copies_of_a_patients_specimen_add_no_certainty(pair):
    patients = np.repeat(np.arange(300), 5)
    once = compare_answers(*pair)
    copied = compare_answers(*(each.take(patients) for each in pair), patients)
    for name, change in once.changes.items():
        assert copied.changes[name].p_value == pytest.approx(change.p_value, rel=0.05), name
        assert dict(copied.changes[name].change) == pytest.approx(dict(change.change), abs=1e-3)


def test_labels_and_refusals_that_change_are_counted():
    truth = [1, 1, 1, 0, 0, 0]
    old = answers(truth, np.array([0.9, 0.2, 0.3, np.nan, 0.1, 0.4]))
    new = answers(truth, np.array([np.nan, 0.8, 0.7, 0.1, 0.1, 0.45]))
    new.called[5] = INDETERMINATE
    comparison = compare_answers(old, new)
    assert comparison.changed_rows.tolist() == [0, 1, 2, 3, 5]
    assert comparison.label_changes[:2] == [LabelChange(1, 0, 1, 2), LabelChange(1, 1, REFUSED, 1)]
    assert (comparison.newly_refused, comparison.no_longer_refused) == (1, 1)


def test_a_zone_that_rules_out_more_cases_is_worse_although_it_rules_in_the_same(pair):
    truth, probabilities = pair[0].truth, pair[0].probabilities
    comparison = compare_answers(Answers.at_cutoff(truth, probabilities, 0.5, 0.1), pair[0])
    verdicts = [comparison.verdict(name) for name in ("sensitivity", "indeterminate_rate")]
    assert verdicts == ["no clear change", "better"]

    changes = {name: each.change for name, each in comparison.changes.items()}
    failed = [
        check.figure for check in Acceptance().paired_checks(changes, "1") if not check.passed
    ]
    assert failed == ["rule_out_sensitivity"]
    assert all(
        check.passed for check in Acceptance(min_sensitivity=0.5).paired_checks(changes, "1")
    )


def test_the_same_answers_show_no_change(pair):
    comparison = compare_answers(pair[0], pair[0])
    assert {each.p_value for each in comparison.changes.values()} == {1}
    assert comparison.label_changes == []


def test_an_indeterminate_answer_is_counted_apart_from_refusals():
    given = answers([1, 1, 1, 1, 0, 0], np.array([0.9, 0.45, 0.1, np.nan, 0.2, 0.55]))
    given.called[[1, 5]] = INDETERMINATE
    values = {name: figure.value for name, figure in given.figures().items()}
    assert given.confusion.tolist() == [[1, 0, 1, 0], [1, 1, 1, 1]]
    assert (values["refusal_rate"], values["indeterminate_rate"]) == (1 / 6, 2 / 6)
    assert (values["sensitivity"], values["rule_out_sensitivity"]) == (1 / 4, 2 / 4)
    assert (values["specificity"], values["rule_in_specificity"]) == (1 / 2, 1)
    assert values["auroc"] == pytest.approx(3 / 6)


@pytest.mark.parametrize(("gained", "lost"), [(0, 6), (3, 11), (7, 7), (8, 7), (1, 0), (40, 21)])
def test_mcnemars_p_is_the_exact_binomial_sum(gained, lost):
    old = np.repeat([0, 1, 1], [gained, lost, 30])
    new = np.repeat([1, 0, 1], [gained, lost, 30])
    truth, scores = np.ones(len(old), int), np.full((len(old), 2), 0.5)
    paired = compare_answers(Answers(truth, scores, old), Answers(truth, scores, new))
    ways = sum(math.comb(gained + lost, count) for count in range(min(gained, lost) + 1))
    expected = min(1, 2 * ways / 2 ** (gained + lost))
    assert paired.changes["sensitivity"].p_value == pytest.approx(expected, rel=1e-9)


def test_a_missed_case_that_becomes_indeterminate_is_no_longer_wrong():
    moves = [(0, 1), (1, INDETERMINATE), (0, INDETERMINATE), (REFUSED, 0), (REFUSED, INDETERMINATE)]
    assert [LabelChange(1, old, new, 1).effect for old, new in moves] == [
        *("now right", "no longer right", "no longer wrong", "now wrong", "right in neither")
    ]
