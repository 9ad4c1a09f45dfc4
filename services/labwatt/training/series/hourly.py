"""Scores whole histories hour by hour, as the gateway does, to set the alarm and to test it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Floats, Integers
from labwatt.core.progress import Progress
from labwatt.series.features import FeatureMaker
from labwatt.series.history import History
from labwatt.series.smoothing import smoothed
from labwatt.training.series.search import FOLDS, Candidate, Validated

# From rows of features to the probability of the outcome.
Risk = Callable[[NDArray[np.float32]], Floats]

SMOOTHING_WEIGHTS = (0.2, 0.3, 0.5, 0.7, 0.9)
_HISTORIES_AT_ONCE = 50


def hourly_risks(
    histories: Sequence[History],
    maker: FeatureMaker,
    models: Mapping[str, Risk],
    on_progress: Callable[[int, int], None],
) -> dict[str, list[Floats]]:
    """By model and history. The features of every hour of every stay would not fit in memory."""
    risks: dict[str, list[Floats]] = {name: [] for name in models}
    for start in range(0, len(histories), _HISTORIES_AT_ONCE):
        on_progress(start, len(histories))
        rows = [maker.hourly(history) for history in histories[start : start + _HISTORIES_AT_ONCE]]
        features, ends = np.concatenate(rows), np.cumsum([len(each) for each in rows])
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
    """Each history's, from the models that were trained without it."""
    by_stay: dict[str, dict[int, Floats]] = {each.name: {} for each in candidates}
    for fold in range(FOLDS):
        stays = np.flatnonzero(folds == fold).tolist()
        models = {each.name: partial(_fold_risk, each.validated, fold) for each in candidates}
        on_progress = partial(progress.step, f"Setting the alarm, fold {fold + 1} of {FOLDS}")
        risks = hourly_risks([histories[stay] for stay in stays], maker, models, on_progress)
        for name in models:
            by_stay[name].update(zip(stays, risks[name], strict=True))
    return {name: [risks[stay] for stay in sorted(risks)] for name, risks in by_stay.items()}


def _fold_risk(validated: Validated, fold: int, features: NDArray[np.float32]) -> Floats:
    return validated.calibration.probabilities(validated.by_fold[fold].scores(features))[:, 1]


def choose_smoothing(risks: Sequence[Floats], outcomes: Integers) -> float:
    """The newest hour's weight with which the risks of all hours fit the outcomes best."""

    def log_likelihood(weight: float) -> float:
        averages = (smoothed(hourly, weight) for hourly in risks)
        right = (p if outcome else 1 - p for p, outcome in zip(averages, outcomes, strict=True))
        return sum(float(np.log(np.maximum(p, 1e-12)).mean()) for p in right)

    return max(SMOOTHING_WEIGHTS, key=log_likelihood)
