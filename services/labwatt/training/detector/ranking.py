"""Decides which of a detector's models may be the default.

A model that is no better than chance may not, nor one that was only lucky in its validation.
"""

from collections.abc import Sequence

import numpy as np

from labwatt.bundle.draft import floor_of
from labwatt.bundle.manifest import Floor, ModelCard
from labwatt.evaluation.detection import RESAMPLES, MatchedDetections
from labwatt.training.detector.fields import BoxedField

_CONFIDENCE = 0.95
_POINTS_ACROSS = 64


def assured_precision(
    model: MatchedDetections, reference: MatchedDetections, fields: Sequence[BoxedField]
) -> float:
    """Returns the average precision that these fields show a model to have, beside the reference.

    It is the reference's own, plus the lower confidence bound of the difference between the two. So
    a model ranks with the reference only where there are enough objects to tell them apart.
    """
    score = reference.mean_average_precision()
    if model is reference:
        return score
    chances = np.full(len(fields), 1 / len(fields))
    draws = np.random.default_rng(0).multinomial(len(fields), chances, RESAMPLES).astype(float)
    gains = [model.mean_average_precision(w) - reference.mean_average_precision(w) for w in draws]
    bound = float(np.nanquantile(gains, 1 - _CONFIDENCE))
    # Resampling cannot show a kind of miss that these fields lack, so allow for one more.
    one_more_miss = 1 / sum(len(field.boxes) for field in fields)
    return score + min(bound, model.mean_average_precision() - score - one_more_miss)


def detector_floor(cards: Sequence[ModelCard], test: Sequence[BoxedField]) -> Floor:
    """Returns the average precision under which a model answers only when it is named."""
    chance = chance_precision(test)
    # A model may rank well and still mark nothing, or anything, at its own threshold.
    useless = [card for card in cards if card.figures["precision"].value <= chance]
    chance = max([chance, *(card.figures["average_precision"].low for card in useless)])
    return floor_of(cards, "average_precision", chance)


def chance_precision(fields: Sequence[BoxedField]) -> float:
    """Returns the precision of detections at random places: the share that a class covers."""
    steps = (np.arange(_POINTS_ACROSS) + 0.5) / _POINTS_ACROSS
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    classes = np.unique(np.concatenate([field.boxes.classes for field in fields]))
    shares = []
    for field in fields:
        inside = field.boxes.contain((grid * field.picture.rgb.size).astype(np.float32))
        shares += [inside[:, field.boxes.classes == index].any(axis=1).mean() for index in classes]
    return float(np.mean(shares))
