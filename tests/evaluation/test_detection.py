import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from labwatt.evaluation.detection import (
    MISSED,
    MatchedDetections,
    MatchRule,
    choose_threshold,
    match,
    patch_auroc,
)
from tests.support.detector import boxes

A, B, ELSEWHERE = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]
# Hit, false alarm, hit and false alarm, by score; one of the three objects is never found.
FOUND = [boxes([A, ELSEWHERE, B], [0.9, 0.8, 0.6]), boxes([]), boxes([A], [0.2])]
TRUTHS = [boxes([A, B]), boxes([A]), boxes([])]


def test_an_object_is_claimed_once_and_only_by_its_class():
    found = boxes([A, A, B], classes=[0, 0, 1])
    assert match(found, boxes([A, B])).tolist() == [0, MISSED, MISSED]


def test_a_small_box_counts_by_centre_but_not_by_overlap():
    small = boxes([[3, 3, 7, 7]])
    assert match(small, boxes([A]), MatchRule.CENTRE).tolist() == [0]
    assert match(small, boxes([A]), MatchRule.IOU_50).tolist() == [MISSED]


def test_a_detection_in_two_boxes_claims_the_one_that_it_fits():
    assert match(boxes([A]), boxes([[0, 0, 30, 30], A])).tolist() == [1]


def test_figures_of_a_worked_example():
    tally = MatchedDetections(FOUND, TRUTHS)
    assert tally.average_precision().value == pytest.approx((1 + 2 / 3) / 3)
    figures = {name: figure.value for name, figure in tally.figures_at(0.5).items()}
    assert figures == pytest.approx(
        {"sensitivity": 2 / 3, "precision": 2 / 3, "f1": 2 / 3, "false_positives_per_field": 1 / 3}
    )


def test_average_precision_with_ties_equals_scikit_learns():
    rng = np.random.default_rng(0)
    hits = rng.random(200) < 0.4
    scores = np.round(rng.random(200) * 0.7 + 0.3 * hits, 1)
    found = [boxes([A], [score]) for score in scores]
    figure = MatchedDetections(found, [boxes([A] * int(hit)) for hit in hits]).average_precision()
    assert figure.value == pytest.approx(average_precision_score(hits, scores))
    assert figure.low < figure.value < figure.high


def test_classes_weigh_alike_in_the_mean():
    truth = boxes([A, B, ELSEWHERE], classes=[0, 0, 1])
    tally = MatchedDetections([boxes([A, B])], [truth])
    assert [tally.average_precision(index).value for index in (0, 1, None)] == [1, 0, 0.5]


def test_intervals_resample_fields_and_not_objects():
    crowd = boxes([[20 * n, 0, 20 * n + 10, 10] for n in range(100)])
    sensitivity = MatchedDetections([crowd, boxes([])], [crowd, crowd]).figures_at(0.5)[
        "sensitivity"
    ]
    assert (sensitivity.low, sensitivity.value, sensitivity.high) == (0, 0.5, 1)


def test_a_perfect_score_on_eight_objects_is_not_certain():
    fields = [boxes([A, B])] * 4
    matched = MatchedDetections(fields, fields)
    figures = matched.figures_at(0.5)
    shares = [figures[name] for name in ("sensitivity", "precision", "f1")]
    shares += [matched.average_precision(), matched.average_precision(0)]
    shares.append(patch_auroc([np.ones(2)] * 4, [np.zeros(50)] * 4))
    for figure in shares:
        assert (figure.low, figure.value) == pytest.approx((0.676, 1), abs=0.001)
    assert figures["false_positives_per_field"].high == pytest.approx(3.689 / 4, abs=0.001)


def test_false_positives_are_no_surer_than_a_poisson_count():
    matched = MatchedDetections([boxes([A, B])] * 4, [boxes([A])] * 4)
    rate = matched.figures_at(0.5)["false_positives_per_field"]
    # Garwood's interval for a count of 4 is from 1.090 to 10.242.
    assert (rate.low, rate.value, rate.high) == pytest.approx((1.09 / 4, 1, 10.242 / 4), abs=0.001)


def test_fields_that_are_all_alike_still_leave_doubt():
    matched = MatchedDetections([boxes([A])] * 5, [boxes([A, B])] * 5)
    sensitivity = matched.figures_at(0.5)["sensitivity"]
    assert (sensitivity.low, sensitivity.high) == pytest.approx((0.237, 0.763), abs=0.001)


@pytest.mark.parametrize(("sensitivity", "threshold"), [(None, 0.4), (0.3, 0.85), (0.9, None)])
def test_threshold(sensitivity, threshold):
    assert choose_threshold(MatchedDetections(FOUND, TRUTHS).curve(), sensitivity) == pytest.approx(
        threshold
    )


def test_patch_auroc_equals_scikit_learns():
    rng = np.random.default_rng(0)
    positives = [rng.normal(1, 1, count).round(1) for count in (5, 0, 9)]
    negatives = [rng.normal(0, 1, count).round(1) for count in (40, 30, 0)]
    expected = roc_auc_score([1] * 14 + [0] * 70, np.concatenate(positives + negatives))
    assert patch_auroc(positives, negatives).value == pytest.approx(expected)
