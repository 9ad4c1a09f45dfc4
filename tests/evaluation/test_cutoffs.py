import numpy as np
import pytest
from sklearn.metrics import recall_score

from labwatt.evaluation.cutoffs import choose_cutoff, cutoff_stability, specificity_at


def specimens(seed, count=120):
    random = np.random.default_rng(seed)
    positive = np.arange(count) % 3 == 0
    return positive, (random.normal(size=count) + 1.5 * positive).round(1)


def sensitivity_and_specificity(positive, scores, cutoff):
    return recall_score(positive, scores >= cutoff, average=None, labels=[True, False])


def test_the_cutoff_lies_halfway_between_the_scores_that_it_parts():
    positive = np.array([False, False, True, True])
    assert choose_cutoff(positive, np.array([0.1, 0.2, 0.6, 0.9])) == pytest.approx(0.4)


@pytest.mark.parametrize("seed", range(2))
def test_no_cutoff_has_a_higher_youden_index(seed):
    positive, scores = specimens(seed)
    best = max(sensitivity_and_specificity(positive, scores, each).sum() for each in set(scores))
    chosen = choose_cutoff(positive, scores)
    assert sensitivity_and_specificity(positive, scores, chosen).sum() == pytest.approx(best)


@pytest.mark.parametrize(
    ("wanted", "positives_needed"), [(0.5, 20), (0.9, 36), (0.91, 37), (1, 40)]
)
def test_a_sensitivity_is_reached_with_the_fewest_false_positives(wanted, positives_needed):
    positive, scores = specimens(0)
    lowest_needed = np.sort(scores[positive])[-positives_needed]
    cutoff = choose_cutoff(positive, scores, wanted)
    assert np.array_equal(scores >= cutoff, scores >= lowest_needed)
    specificity = sensitivity_and_specificity(positive, scores, lowest_needed)[1]
    assert specificity_at(positive, scores, wanted) == pytest.approx(specificity)


def test_the_cutoffs_range_is_as_wide_as_its_spread_over_new_samples():
    # At a sensitivity of a half the cutoff is the positives' median, whose standard error is known.
    positive = np.arange(800) % 2 == 0
    median_error = np.sqrt(np.pi / 2 / positive.sum())
    widths = []
    for seed in range(12):
        scores = np.random.default_rng(seed).normal(size=len(positive)) + positive
        figure = cutoff_stability(
            positive, lambda rows, scores=scores: choose_cutoff(positive[rows], scores[rows], 0.5)
        )
        assert figure.value == pytest.approx(np.median(scores[positive]), abs=0.02)
        widths.append(figure.high - figure.low)
    assert np.mean(widths) == pytest.approx(2 * 1.96 * median_error, rel=0.15)
