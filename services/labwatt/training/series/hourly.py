"""Scores whole histories hour by hour, as the gateway does, to set the alarm and to test it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from labwatt.core.arrays import Floats, Floats32, Integers, Matrix
from labwatt.core.progress import Progress
from labwatt.series.features import FeatureMaker
from labwatt.series.history import History
from labwatt.series.smoothing import smoothed
from labwatt.training.series.search import FOLDS, Candidate, Validated

# A model as a function from rows of features to the probability of the outcome.
Risk = Callable[[Floats32], Floats]

SMOOTHING_WEIGHTS = (0.2, 0.3, 0.5, 0.7, 0.9)
_HISTORIES_AT_ONCE = 50


def hourly_risks(
    histories: Sequence[History],
    maker: FeatureMaker,
    models: Mapping[str, Risk],
    on_progress: Callable[[int, int], None],
) -> dict[str, list[Floats]]:
    """Returns each model's risk at every hour of every history.

    Histories are scored a few at a time, since all their features would not fit in memory.
    """
    risks: dict[str, list[Floats]] = {name: [] for name in models}
    for start in range(0, len(histories), _HISTORIES_AT_ONCE):
        on_progress(start, len(histories))
        some = histories[start : start + _HISTORIES_AT_ONCE]
        features, ends = maker.hourly(*some), np.cumsum([each.last_hour for each in some])
        for name, model in models.items():
            risks[name] += np.split(model(features), ends[:-1])
    return risks


def out_of_fold_risks(
    histories: Sequence[History],
    folds: Integers,
    maker: FeatureMaker,
    candidates: Sequence[Candidate],
    progress: Progress,
) -> dict[str, list[Floats]]:
    """Like `hourly_risks`, but scores each history with the models that never saw it."""
    by_stay: dict[str, dict[int, Floats]] = {each.name: {} for each in candidates}
    for fold in range(FOLDS):
        stays = np.flatnonzero(folds == fold).tolist()
        models = {each.name: partial(_fold_risk, each.validated, fold) for each in candidates}
        on_progress = partial(progress.step, f"Setting the alarm, fold {fold + 1} of {FOLDS}")
        risks = hourly_risks([histories[stay] for stay in stays], maker, models, on_progress)
        for name in models:
            by_stay[name].update(zip(stays, risks[name], strict=True))
    in_order = {}
    for name, by_position in by_stay.items():
        in_order[name] = [by_position[stay] for stay in sorted(by_position)]
    return in_order


def _fold_risk(validated: Validated, fold: int, features: Matrix) -> Floats:
    return validated.calibration.probabilities(validated.by_fold[fold].scores(features))[:, 1]


def choose_smoothing(risks: Sequence[Floats], outcomes: Integers) -> float:
    """Returns the moving average's weight with which the hourly risks best fit the outcomes."""

    def log_likelihood(weight: float) -> float:
        total = 0.0
        for hourly, outcome in zip(risks, outcomes, strict=True):
            average = smoothed(hourly, weight)
            of_outcome = average if outcome else 1 - average
            total += float(np.log(np.maximum(of_outcome, 1e-12)).mean())
        return total

    return max(SMOOTHING_WEIGHTS, key=log_likelihood)
