import numpy as np
import pytest

from labwatt.evaluation.roc import auroc
from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export
from labwatt.training.series import techniques
from labwatt.training.series.boosted import fit_lean
from labwatt.training.series.examples import CUTS, Examples
from labwatt.training.series.hourly import choose_smoothing
from labwatt.training.series.linear import fit_linear

BUCKETS = np.array([-1, -1, -1, 0, 1, 2, 3, 4, 5])


def examples(seed, stays=400):
    """Feature 0 is high with the outcome, feature 1 is far from usual, and the rest are noise."""
    random = np.random.default_rng(seed)
    outcomes = (np.arange(stays) % 8 == 0).astype(int)
    cuts = random.normal(size=(stays, CUTS, len(BUCKETS)))
    cuts[..., 0] += 2 * outcomes[:, None]
    cuts[..., 1] *= 1 + 3 * outcomes[:, None]
    cuts[random.random(cuts.shape) < 0.05] = np.nan
    return Examples(cuts.astype(np.float32), outcomes, BUCKETS)


def shown_to_members(technique):
    shown = []
    technique(lambda each: shown.append(each) or fit_linear(each), examples(0))
    return shown


def test_selection_keeps_the_features_that_tell_and_little_noise():
    chosen = np.array([techniques.forward_selection(examples(seed)) for seed in range(10)])
    assert chosen[:, :2].all() and chosen[:, 2:].mean() < 0.2


def test_each_bag_has_the_newest_bucket_and_two_older_ones():
    bags = [
        ~np.isnan(e.features).all(axis=0) for e in shown_to_members(techniques.with_bucket_bagging)
    ]
    assert all(bag[:4].all() and bag[4:].sum() == 2 for bag in bags)
    assert len(set(map(tuple, bags))) > 1


def test_undersampling_balances_the_outcomes_and_moves_on_to_harder_stays():
    members = shown_to_members(techniques.with_undersampling)
    assert all(np.bincount(member.outcomes).tolist() == [50, 50] for member in members)
    first, *_, last = (np.nanmean(each.cuts[each.outcomes == 0, :, 0]) for each in members)
    assert last > first


@pytest.mark.parametrize("learn", [fit_linear, fit_lean])
@pytest.mark.parametrize("technique", techniques.TECHNIQUES, ids=lambda each: each.name)
def test_each_technique_learns_and_exports_calibrated(technique, learn):
    training, validation, test = map(examples, range(3))
    fitted = technique.around(learn)(training)
    calibration = Calibration.learn(fitted.scores(validation.features), validation.labels)
    exported, probabilities = export(fitted, calibration, training.features, test.features)
    assert auroc(test.labels, probabilities).value > 0.88
    assert probabilities[:, 1].mean() == pytest.approx(1 / 8, abs=0.02)
    assert (exported.explainer is not None) == (learn is fit_linear)


def test_noisy_risks_are_smoothed_more_than_risks_that_move_for_a_reason():
    outcomes, random = np.arange(40) % 2, np.random.default_rng(0)
    noisy = [np.clip(random.normal(0.3 + 0.4 * each, 0.3, 30), 0.01, 0.99) for each in outcomes]
    telling = [np.linspace(0.5, 0.02 + 0.96 * each, 30) for each in outcomes]
    assert choose_smoothing(noisy, outcomes) < 0.5 < choose_smoothing(telling, outcomes)
