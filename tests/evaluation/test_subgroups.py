"""A real gap between groups is found, and chance is not taken for one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import fisher_exact

from labwatt.evaluation.answers import INDETERMINATE, REFUSED, Answers
from labwatt.evaluation.grouping import Grouping
from labwatt.evaluation.performance import Performance
from labwatt.evaluation.subgroups import find_gaps, gap_sentences

CLASSES = "negative", "positive"


def by_sex(women, men, patients=None, wrong=0):
    """Returns the performance on positives, of which each sex has (found, all)."""
    called = np.concatenate([np.where(np.arange(n) < found, 1, wrong) for found, n in (women, men)])
    answers = Answers(np.ones(len(called), int), np.full((len(called), 2), 0.5), called)
    sex = Grouping("Sex", ["female", "male"], np.repeat([0, 1], [women[1], men[1]]))
    return Performance(answers, CLASSES, patients, [sex])


def test_a_gap_has_fishers_p_for_all_the_comparisons_made():
    [gap] = by_sex((88, 105), (5, 19)).gaps
    one_test = fisher_exact([[5, 14], [88, 17]], alternative="less").pvalue
    assert gap.p_value == pytest.approx(2 * one_test)
    assert gap_sentences({"lr": [gap], "nb": [], "xgb": [gap]}) == [
        "With lr, sensitivity is 26% where Sex is male (5 of 19), against 84% where it is female "
        "(88 of 105). The gap is also in xgb."
    ]


def test_naming_more_columns_never_hides_a_gap():
    alone = by_sex((73, 105), (5, 19))
    ward = Grouping("Ward", "abcdefghijklmnopqrst", np.arange(124) % 20)
    assert replace(alone, groupings=[*alone.groupings, ward]).gaps == alone.gaps != []


def test_a_group_with_no_indeterminate_answer_still_has_the_zones_figures():
    women, men = by_sex((105, 105), (5, 19), wrong=INDETERMINATE).subgroups
    assert women.figures["indeterminate_rate"].value == 0
    assert men.figures["rule_out_sensitivity"].value == 1


def test_the_cutoffs_table_counts_positive_answers_among_all_specimens():
    performance = by_sex((10, 30), (5, 30), wrong=INDETERMINATE)
    assert performance.figures_as_answered["answered_positive"].value == 15 / 60


def test_a_rare_class_that_accuracy_hides_is_named():
    truth = np.repeat([0, 1, 2], [200, 12, 4])
    called = np.repeat([0, 1, 0, REFUSED, 2, 0], [200, 4, 7, 1, 2, 2])
    performance = Performance(Answers(truth, np.eye(3)[truth], called), ["well", "viral", "scar"])
    assert performance.summary()["missed_classes"] == ["viral"]
    assert performance.missed_class_warnings("lr") == [
        "lr finds only 4 of the 12 that are 'viral'."
    ]


def test_refusing_a_group_is_a_gap_too():
    performance = by_sex((88, 105), (5, 19), wrong=REFUSED)
    assert [gap.level for gap in performance.gaps] == ["male"]
    assert performance.subgroups[1].figures["refusal_rate"].value == 14 / 19


@pytest.mark.parametrize(
    ("women", "men"), [((105, 105), (0, 4)), ((88, 105), (4, 7)), ((8500, 10_000), (7700, 10_000))]
)
def test_few_specimens_or_a_small_difference_make_no_gap(women, men):
    assert by_sex(women, men).gaps == []


def test_twelve_points_are_a_gap_only_if_they_double_the_errors_or_a_limit_asks():
    assert by_sex((950, 1000), (830, 1000)).gaps
    usual = by_sex((750, 1000), (630, 1000))
    assert not usual.gaps
    assert replace(usual, least_gap=0.12).gaps


def test_one_patient_who_is_missed_again_and_again_is_no_gap():
    patients = np.r_[np.arange(105), np.full(12, 105)]
    assert by_sex((88, 105), (0, 12)).gaps
    assert not by_sex((88, 105), (0, 12), patients).gaps


def test_groups_drawn_at_random_seldom_have_a_gap():
    random, alarms = np.random.default_rng(0), 0
    truth, patients = (np.arange(400) % 3 == 0).astype(int), np.arange(400)
    for _ in range(200):
        called = np.where(random.random(400) < 0.8, truth, 1 - truth)
        answers = Answers(truth, np.zeros((400, 2)), called)
        groupings = [Grouping("", "abcdefghij", random.integers(n, size=400)) for n in (2, 5, 10)]
        alarms += bool(find_gaps(answers, CLASSES, patients, groupings))
    assert alarms <= 3


def test_with_many_classes_one_missed_class_is_a_gap_and_so_are_all_together():
    def gaps(truth, wrong):
        called, classes = np.where(wrong, truth == 0, truth), "abcdefghij"[: truth.max() + 1]
        site = Grouping("Site", ["north", "south"], np.arange(len(truth)) // (len(truth) // 2))
        answers = Answers(truth, np.eye(len(classes))[called], called)
        return [(gap.level, gap.figure) for gap in Performance(answers, classes, None, [site]).gaps]

    one_is_rare = np.tile(np.repeat([0, 1, 2], [200, 200, 20]), 2)
    assert gaps(one_is_rare, np.arange(840) >= 825) == [("south", "sensitivity for 'c'")]
    assert gaps(np.arange(80) % 10, np.arange(80) >= 60) == [("south", "accuracy")]
