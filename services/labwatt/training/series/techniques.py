"""Ways to learn a rare outcome (Mao et al. 2011, 2012). Each wraps any way to fit a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from labwatt.core.arrays import Flags, Integers
from labwatt.series.features import BUCKETS
from labwatt.training.fitted import Fitted
from labwatt.training.series.ensembles import mean_of
from labwatt.training.series.examples import CUTS, Examples
from labwatt.training.series.linear import Scaling

Learner = Callable[[Examples], Fitted]

MEMBERS = 4
OLDER_BUCKETS_PER_MEMBER = 2
# Undersampling retires this share of the remaining negative stays after each member.
SAFEST_SHARE = 0.1
MOST_SELECTED = 150
# To be selected, a feature must explain this much of the remaining variance, divided by the number
# of stays.
_LEAST_GAIN = 1.0


def with_selection(learn: Learner, examples: Examples) -> Fitted:
    """Fits the model on the features that forward selection chooses."""
    return learn(examples.showing(forward_selection(examples)))


def forward_selection(examples: Examples) -> Flags:
    """Chooses features by repeatedly adding the one that most improves a least-squares fit."""
    scaling = Scaling.learn(examples.features)
    scaled = scaling(examples.features)
    # As in the linear model, a feature may tell by its value or by its distance from the usual.
    terms = np.column_stack([scaled, np.abs(scaled), examples.labels.astype(np.float32)])
    terms -= terms.mean(axis=0)
    products = (terms.T @ terms).astype(float)
    # Without a floor, a term that nearly repeats a chosen one could win by its rounding errors.
    floor = 1e-3 * products.diagonal()[:-1] + 1e-6
    chosen = np.zeros(examples.features.shape[1], bool)
    while chosen.sum() < MOST_SELECTED:
        gains = products[-1, :-1] ** 2 / (products.diagonal()[:-1] + floor)
        best = int(gains.argmax())
        if chosen.any() and gains[best] * len(examples) <= _LEAST_GAIN * products[-1, -1]:
            break
        chosen[scaling.columns[best % len(scaling.columns)]] = True
        products -= np.outer(products[best], products[best] / products[best, best])
    return chosen


def with_bucket_bagging(learn: Learner, examples: Examples) -> Fitted:
    """Averages models that each see only some of the stays and some of the time buckets.

    Each sees a bootstrap sample of the stays, the newest bucket, and a few older ones.
    """
    random = np.random.default_rng(0)
    members = []
    for _ in range(MEMBERS):
        older = random.choice(np.arange(1, BUCKETS), OLDER_BUCKETS_PER_MEMBER, replace=False)
        shown = (examples.buckets <= 0) | np.isin(examples.buckets, older)
        stays = np.concatenate([random.choice(each, len(each)) for each in _by_outcome(examples)])
        members.append(learn(examples.take(stays).showing(shown)))
    return mean_of(members)


def with_undersampling(learn: Learner, examples: Examples) -> Fitted:
    """Averages models that each see all the positive stays and as many negative ones.

    The negative stays that are already scored safest are retired after each model. The models' odds
    are those of an even split, until calibration restores the true ones.
    """
    random = np.random.default_rng(0)
    in_doubt, positive = _by_outcome(examples)
    members: list[Fitted] = []
    for _ in range(MEMBERS):
        negative = random.permutation(in_doubt)[: len(positive)]
        members.append(learn(examples.take(np.r_[positive, negative])))
        scores = mean_of(members).scores(examples.take(in_doubt).features)
        safest_first = in_doubt[scores.reshape(-1, CUTS).max(axis=1).argsort(kind="stable")]
        in_doubt = safest_first[int(SAFEST_SHARE * len(in_doubt)) :]
    return mean_of(members)


def _by_outcome(examples: Examples) -> list[Integers]:
    return [np.flatnonzero(examples.outcomes == outcome) for outcome in (0, 1)]


@dataclass(frozen=True)
class Technique:
    """A way to improve any learner, which the search keeps only if it helps enough."""

    name: str
    fit: Callable[[Learner, Examples], Fitted]
    # The technique must gain this much validation AUROC to be worth its cost in serving.
    least_gain: float

    def around(self, learn: Learner) -> Learner:
        """Returns a learner that applies this technique to `learn`."""
        return partial(self.fit, learn)


TECHNIQUES = (
    Technique("feature selection", with_selection, 0.0),
    Technique("exploratory undersampling", with_undersampling, 0.001),
    Technique("bucket bagging", with_bucket_bagging, 0.001),
)
