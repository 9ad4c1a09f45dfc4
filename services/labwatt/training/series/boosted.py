"""Boosted trees for early warning.

They are shallow and strongly regularised, since a ward's data has more features than events.
"""

import xgboost

from labwatt.training.boosted_trees import Boosted
from labwatt.training.series.examples import Examples

_MOST_LEAF_WEIGHT = 20
_BINS = 32


def fit_boosted(examples: Examples) -> Boosted:
    """Fits the accurate model, of many slow rounds."""
    return _fit(examples, rounds=300, max_depth=3, eta=0.06, subsample=0.5, colsample_bynode=0.15)


def fit_lean(examples: Examples) -> Boosted:
    """Fits the cheap model, of a few small trees."""
    return _fit(examples, rounds=60, max_depth=2, eta=0.3, colsample_bynode=0.3)


def _fit(examples: Examples, rounds: int, **settings: float) -> Boosted:
    labels = examples.labels
    # A leaf must rest on several stays, but a small file must still be able to split.
    leaf_weight = min(_MOST_LEAF_WEIGHT, 0.015 * len(labels) * float(labels.var()))
    parameters = settings | {
        "objective": "binary:logistic",
        "min_child_weight": leaf_weight,
        "reg_lambda": 1.5 * leaf_weight,
        "max_bin": _BINS,
        "nthread": 1,
        "seed": 0,
    }
    data = xgboost.QuantileDMatrix(examples.features, labels, max_bin=_BINS, nthread=1)
    return Boosted(xgboost.train(parameters, data, rounds), rounds)
