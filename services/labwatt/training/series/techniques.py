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
# Of the stays without the outcome, the share that each undersampled member retires.
SAFEST_SHARE = 0.1
MOST_SELECTED = 150
# A feature must explain this share of what is still unexplained, times the number of stays.
_LEAST_GAIN = 1.0


def with_selection(learn: Learner, examples: Examples) -> Fitted:
    return learn(examples.showing(forward_selection(examples)))


def forward_selection(examples: Examples) -> Flags:
    """Keeps adding the feature that most improves a least-squares fit of the outcome."""
    scaling = Scaling.learn(examples.features)
    scaled = scaling(examples.features)
    # As in the linear model, a feature may tell by its value or by its distance from the usual.
    terms = np.column_stack([scaled, np.abs(scaled), examples.labels.astype(np.float32)])
    terms -= terms.mean(axis=0)
    products = (terms.T @ terms).astype(float)
    # Keeps a term that the chosen ones nearly repeat from being chosen for its rounding errors.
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
    """Each member sees a bootstrap sample of stays, the newest bucket and a few older ones."""
    random = np.random.default_rng(0)
    members = []
    for _ in range(MEMBERS):
        older = random.choice(np.arange(1, BUCKETS), OLDER_BUCKETS_PER_MEMBER, replace=False)
        shown = (examples.buckets <= 0) | np.isin(examples.buckets, older)
        stays = np.concatenate([random.choice(each, len(each)) for each in _by_outcome(examples)])
        members.append(learn(examples.take(stays).showing(shown)))
    return mean_of(members)


def with_undersampling(learn: Learner, examples: Examples) -> Fitted:
    """Each member sees all stays with the outcome, and as many of those still in doubt.

    The members' odds are those of an even split, until calibration restores the true ones.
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
    name: str
    fit: Callable[[Learner, Examples], Fitted]
    # The gain in validation AUROC that pays for its cost in serving.
    least_gain: float

    def around(self, learn: Learner) -> Learner:
        return partial(self.fit, learn)


TECHNIQUES = (
    Technique("feature selection", with_selection, 0.0),
    Technique("exploratory undersampling", with_undersampling, 0.001),
    Technique("bucket bagging", with_bucket_bagging, 0.001),
)
