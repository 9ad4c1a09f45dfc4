"""Draws a linear boundary between the profiles of ordinary fields and those of spoiled copies."""

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from labwatt.imaging.limits import FaultLimit, FaultName

_FOLDS = 5
_FALSE_REFUSALS = 0.001  # One limit may refuse this share of ordinary fields.
# Differences in log power below this are not relied on, however constant they are in training.
_LEAST_SPREAD = 0.07

Profiles = NDArray[np.floating]  # Each row is an `Appearance.profile`.


def limit_between(
    ordinary: list[Profiles], spoiled: Profiles, also_spared: Profiles, fault: FaultName
) -> FaultLimit:
    """Returns a limit that accepts the ordinary profiles and refuses the spoiled ones.

    Where the two overlap, it accepts the ordinary fields and so lets some faults through.
    `ordinary` has an array for each field. The profiles in `also_spared` are accepted too: they
    move the boundary, but do not turn it.
    """
    weights = _discriminant(np.vstack(ordinary), spoiled)
    scores, spoiled_scores = _cross_validated_scores(ordinary, spoiled), spoiled @ weights
    deviations = stats.t.isf(_FALSE_REFUSALS, len(ordinary) - 1)
    lowest = np.quantile(np.append(scores, also_spared @ weights), _FALSE_REFUSALS)
    # The scores are skewed, so only the spread on the side of the fault says how far they reach.
    middle = np.median(scores)
    spread = np.sqrt(np.square(scores[scores <= middle] - middle).mean())
    sparing = min(middle - deviations * spread, lowest)
    # Where there is room between the two, mild faults that cost no objects are spared too.
    halfway = (scores.mean() + spoiled_scores.mean()) / 2
    catching = max(halfway, spoiled_scores.max())
    # In these units, a field's distance past one limit compares with its distance past another.
    unit = np.hypot(scores.std(), _LEAST_SPREAD * np.linalg.norm(weights))
    least = min(sparing, catching)
    return FaultLimit(fault=fault, weights=(weights / unit).tolist(), least=least / unit)


def whitening_of(profiles: Profiles) -> Profiles:
    """Returns a matrix that gives these profiles unit covariance."""
    return np.linalg.cholesky(np.linalg.inv(_covariance(profiles)))


def _covariance(profiles: Profiles) -> Profiles:
    return np.asarray(np.cov(profiles.T, bias=True) + _LEAST_SPREAD**2 * np.eye(profiles.shape[1]))


def _cross_validated_scores(ordinary: list[Profiles], spoiled: Profiles) -> Profiles:
    """Scores each field by a discriminant that saw neither it nor its neighbours in the list."""
    final, scores = _discriminant(np.vstack(ordinary), spoiled), []
    for held in np.array_split(np.arange(len(ordinary)), min(_FOLDS, len(ordinary))):
        first, end = held[0], held[-1] + 1
        others = np.vstack(ordinary[:first] + ordinary[end:])
        weights = _discriminant(others, spoiled)
        # Each fold's scores have an origin of their own, which is moved to the final one's.
        shift = others.mean(axis=0) @ (final - weights)
        scores.append(np.vstack(ordinary[first:end]) @ weights + shift)
    return np.concatenate(scores)


def _discriminant(ordinary: Profiles, spoiled: Profiles) -> Profiles:
    """Returns Fisher's linear discriminant, scaled so that the two means score 1 apart."""
    covariance = (_covariance(ordinary) + _covariance(spoiled)) / 2
    difference = ordinary.mean(axis=0) - spoiled.mean(axis=0)
    weights = np.linalg.solve(covariance, difference)
    return np.asarray(weights / (weights @ difference))
