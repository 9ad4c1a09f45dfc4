"""A site fails for a clear fall from the bundle's figures, and not for chance."""

import numpy as np
import pytest

from labwatt.evaluation.acceptance import Acceptance
from labwatt.evaluation.proportions import wilson

SOUND = {"auroc": wilson(90, 100), "refusal_rate": wilson(0, 100)}


def failures(here, in_bundle, **limits):
    checks = Acceptance(**limits).checks(SOUND | here, in_bundle, 0.85)
    return [check.figure for check in checks if not check.passed]


def figures(sensitivity, specificity, count=200):
    shares = {"sensitivity": sensitivity, "specificity": specificity}
    return {name: wilson(round(share * count), count) for name, share in shares.items()}


def test_a_clear_fall_fails_unless_the_site_has_its_own_limit():
    in_bundle = figures(0.85, 0.9)
    assert failures(figures(0.99, 0.5), in_bundle) == ["specificity"]
    assert failures(figures(0.6, 0.99), in_bundle) == ["sensitivity"]
    assert failures(figures(0.99, 0.5), in_bundle, min_specificity=0.4) == []


def test_many_classes_are_judged_by_accuracy():
    assert failures({"accuracy": wilson(120, 200)}, {"accuracy": wilson(180, 200)}) == ["accuracy"]


@pytest.mark.parametrize(("at_site", "in_bundle"), [(20, 300), (100, 100), (2000, 40)])
def test_chance_alone_seldom_fails_a_site(at_site, in_bundle):
    random = np.random.default_rng(0)

    def drawn(count):
        return figures(*random.binomial(count, [0.8, 0.9]) / count, count)

    assert sum(bool(failures(drawn(at_site), drawn(in_bundle))) for _ in range(1000)) <= 20


def test_a_served_cutoff_may_differ_a_little_from_the_cross_validated_ones():
    def failed(found, false_alarms, **options):
        in_bundle = {"sensitivity": wilson(22, 40), "specificity": wilson(580, 660)}
        here = {"sensitivity": wilson(found, 40), "specificity": wilson(660 - false_alarms, 660)}
        checks = Acceptance().checks(SOUND | here, in_bundle, 0.85, **options)
        return [check.figure for check in checks if not check.passed]

    assert failed(28, 160) == ["specificity"]
    assert failed(28, 160, is_cross_validated=True) == []
    assert failed(15, 160, is_cross_validated=True) == ["specificity"]
    assert failed(39, 330, is_cross_validated=True) == ["specificity"]
