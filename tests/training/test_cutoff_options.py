"""`--cutoff` and `--grey-zone`, from the choice of the cutoffs to the stored figures."""

import numpy as np
import pytest

import labwatt
from labwatt.core.errors import InputError
from labwatt.training.cutoffs import CutoffOptions
from tests.support import urine


def zone(positives, negatives, asked):
    scores = np.array([*positives, *negatives], float)
    truth = np.repeat([1, 0], [len(positives), len(negatives)])
    cutoffs = CutoffOptions(grey_zone=asked).cutoffs_for(truth, np.c_[1 - scores, scores])
    return cutoffs.rule_out_cutoff, cutoffs.cutoff


def test_the_zone_is_the_narrowest_that_reaches_both_figures():
    positives, negatives = [0.1, 0.3, 0.5, 0.8, 0.9], [0.05, 0.2, 0.4, 0.6, 0.7]
    assert zone(positives, negatives, "0.8,0.8") == pytest.approx((0.25, 0.65))
    assert zone(positives, negatives, "1,1") == pytest.approx((0.075, 0.75))


def test_a_model_that_reaches_both_figures_at_one_cutoff_has_an_empty_zone():
    assert zone([0.7, 0.8, 0.9], [0.1, 0.2, 0.3], "0.6,0.6") == pytest.approx((0.5, 0.5))


def test_nothing_is_ruled_in_if_no_score_is_specific_enough():
    assert zone([0.5, 1], [0.1, 1], "1,1")[1] > 1


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"grey_zone": "95,90"}, "fractions"),
        ({"grey_zone": 0.9}, "a sensitivity and a specificity"),
        ({"grey_zone": (0.9, 0.9), "cutoff": 0.3}, "give one"),
        ({"cutoff": 0.3, "sensitivity": 0.9}, "give one"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, problem, tmp_path):
    with pytest.raises(InputError, match=problem):
        labwatt.train("unread.csv", target="y", task="t", out=tmp_path, **options)


def test_a_grey_zone_needs_two_classes_and_no_alarm(tmp_path):
    with pytest.raises(InputError, match="--grey-zone needs two classes"):
        CutoffOptions(grey_zone="0.9,0.9").check_classes(3)
    with pytest.raises(InputError, match="An alarm cannot have a grey zone"):
        labwatt.train_series("unread", target="y", task="t", out=tmp_path, grey_zone="0.9,0.9")


def train(folder, **options):
    urine.write(folder / "train.csv", 600)
    urine.write(folder / "test.csv", 400, seed=1)
    usual = {"target": "Culture", "task": "uti", "quick": True, "only": "lr"}
    test = folder / "test.csv"
    return labwatt.train(folder / "train.csv", out=folder / "models", test=test, **usual, **options)


def test_a_given_cutoff_is_stored_as_it_is(tmp_path):
    model = train(tmp_path, cutoff=0.2).models["lr"]
    assert (model.cutoff, model.rule_out_cutoff) == (0.2, None)


def test_the_figures_are_what_serving_gives_with_indeterminates_counted_apart(tmp_path):
    result = train(tmp_path, grey_zone=(0.97, 0.97))
    model, source = result.models["lr"], {"task": "uti", "models": result.store}
    refusals = labwatt.predict(tmp_path / "test.csv", **source)["refusal"].fillna("")
    is_grey = refusals.str.startswith("Indeterminate")
    assert 0.05 < is_grey.mean() == pytest.approx(model.indeterminate_rate)
    assert model.figures["refusal_rate"].value == pytest.approx(
        ((refusals != "") & ~is_grey).mean()
    )
    assert (result.predictions["label:lr"] == "indeterminate").tolist() == is_grey.tolist()
    assert f"rules out below {model.rule_out_cutoff:.3f}" in repr(result)

    [verified] = labwatt.verify(tmp_path / "test.csv", target="Culture", **source).models
    assert verified.passed
    for name in ("auroc", "indeterminate_rate", "rule_out_sensitivity", "rule_in_specificity"):
        assert verified.figures[name].value == pytest.approx(model.figures[name].value)
