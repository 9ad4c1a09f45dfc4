import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from labwatt.training.calibration import Calibration


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
def test_two_classes_get_platts_scaling(scale):
    random = np.random.default_rng(0)
    labels = (np.arange(90) % 3 == 0).astype(int)
    scores = (random.normal(size=90) + 2 * labels)[:, None]
    # Platt's targets for 30 positives and 60 negatives, given to scikit-learn as weights.
    targets = np.where(labels, 31 / 32, 1 / 62)
    oracle = LogisticRegression(C=1e12, tol=1e-10).fit(
        np.vstack([scores, scores]), np.repeat([1, 0], 90), np.r_[targets, 1 - targets]
    )
    found = Calibration.learn(scale * scores, labels).probabilities(scale * scores)
    assert found == pytest.approx(oracle.predict_proba(scores), abs=1e-4)


def test_several_classes_get_their_true_probabilities_back():
    random = np.random.default_rng(0)
    logits = 1.5 * random.normal(size=(20_000, 3))
    truth = softmax(logits, axis=1)
    labels = random.multinomial(1, truth).argmax(axis=1)
    overconfident = 4 * logits + [3, 0, -2]
    calibration = Calibration.learn(overconfident, labels)
    assert calibration.slope == pytest.approx(1 / 4, rel=0.03)
    assert calibration.probabilities(overconfident) == pytest.approx(truth, abs=0.03)


def test_scores_that_point_the_wrong_way_are_flattened_and_not_reversed():
    labels = (np.arange(400) % 4 == 0).astype(int)
    scores = (np.random.default_rng(0).normal(size=400) - 2 * labels)[:, None]
    calibration = Calibration.learn(scores, labels)
    assert calibration.slope > 0
    assert calibration.probabilities(scores)[:, 1] == pytest.approx(0.25, abs=0.02)
