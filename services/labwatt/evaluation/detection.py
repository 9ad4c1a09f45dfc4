"""Measures how well boxes were found in whole fields.

Intervals come from resampling the fields. That cannot show a mistake which these fields lack, so a
few flawless ones would look certain. Each interval is therefore widened to what its count allows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.special import gammaincinv

from labwatt.core.arrays import Floats, Floats32, Integers
from labwatt.evaluation.cutoffs import best_cutoff
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson
from labwatt.imaging.boxes import Boxes

RESAMPLES = 1000
MISSED = -1
# Average precision is measured on the candidates that score at least this.
LEAST_SCORE = 0.01


class MatchRule(Enum):
    """When a detection counts as finding a true box of its class."""

    CENTRE = auto()  # Its centre lies in the box. This suits loosely drawn boxes.
    IOU_50 = auto()  # Their intersection is at least half of their union.


def match(found: Boxes, truth: Boxes, rule: MatchRule = MatchRule.CENTRE) -> Integers:
    """Returns, for each detection, the index of the true box that it finds, or `MISSED`.

    The detections must come best first, since each true box goes to the first that finds it.
    """
    overlaps = found.overlaps(truth)
    eligible = truth.contain(found.centres) if rule is MatchRule.CENTRE else overlaps >= 0.5
    eligible &= found.classes[:, None] == truth.classes
    claims = np.full(len(found), MISSED, np.intp)
    for index in np.flatnonzero(eligible.any(axis=1)):
        if eligible[index].any():
            claims[index] = np.where(eligible[index], overlaps[index], -1).argmax()
            eligible[:, claims[index]] = False
    return claims


@dataclass(frozen=True)
class Curve:
    """The hits and detections at or above each distinct score, from the highest score down."""

    thresholds: Floats
    hits: Floats
    detections: Floats
    objects: float

    @property
    def sensitivity(self) -> Floats:
        return self.hits / max(self.objects, 1)

    @property
    def precision(self) -> Floats:
        return self.hits / np.maximum(self.detections, 1)

    @property
    def average_precision(self) -> float:
        """It is not interpolated, so it lies a little below Pascal VOC's or COCO's figure."""
        return float(np.diff(self.sensitivity, prepend=0) @ self.precision)

    @property
    def f1(self) -> Floats:
        return np.asarray(2 * self.hits / np.maximum(self.detections + self.objects, 1))


class MatchedDetections:
    """The detections of some fields, best first, each marked as a hit or a false alarm."""

    def __init__(
        self, found: Sequence[Boxes], truths: Sequence[Boxes], rule: MatchRule = MatchRule.CENTRE
    ) -> None:
        scores = np.concatenate([boxes.scores for boxes in found])
        order = np.argsort(-scores, kind="stable")
        claims = [match(*pair, rule) for pair in zip(found, truths, strict=True)]
        self._scores = scores[order]
        self._hits = np.concatenate(claims)[order] != MISSED
        self._classes = np.concatenate([boxes.classes for boxes in found])[order]
        self._fields = np.repeat(np.arange(len(found)), [len(boxes) for boxes in found])[order]
        self._true_classes = np.concatenate([boxes.classes for boxes in truths])
        self._true_fields = np.repeat(np.arange(len(truths)), [len(boxes) for boxes in truths])
        self._once = np.ones(len(found))

    def curve(self, of_class: int | None = None, weights: Floats | None = None) -> Curve:
        """Returns the curve of one class, or of all. Each field counts `weights` times."""
        weights = self._once if weights is None else weights
        mine = slice(None) if of_class is None else self._classes == of_class
        true = slice(None) if of_class is None else self._true_classes == of_class
        scores, counted = self._scores[mine], weights[self._fields[mine]]
        last_of_ties = np.diff(scores, append=-1) != 0
        return Curve(
            scores[last_of_ties],
            np.cumsum(counted * self._hits[mine])[last_of_ties],
            np.cumsum(counted)[last_of_ties],
            weights[self._true_fields[true]].sum(),
        )

    def mean_average_precision(self, weights: Floats | None = None) -> float:
        """Returns the mean of the average precisions of the classes that these fields hold."""
        curves = [self.curve(index, weights) for index in np.unique(self._true_classes)]
        present = [curve.average_precision for curve in curves if curve.objects]
        return float(np.mean(present)) if present else np.nan

    def average_precision(self, of_class: int | None = None) -> Figure:
        """Returns the average precision of one class, or the mean of all, with its interval."""
        resamples = _resamples(len(self._once))
        if of_class is None:
            means = [self.mean_average_precision(weights) for weights in resamples]
            return _score(means, len(self._true_classes))
        curves = (self.curve(of_class, weights) for weights in resamples)
        areas = [curve.average_precision if curve.objects else np.nan for curve in curves]
        return _score(areas, int(np.sum(self._true_classes == of_class)))

    def figures_at(self, threshold: float) -> dict[str, Figure]:
        """Returns sensitivity, precision, F1 and false positives per field at a threshold."""
        count = len(self._once)
        hits, detections, objects = self.counts_by_field(threshold) @ _resamples(count).T
        return {
            "sensitivity": _share(_ratio(hits, objects), int(hits[0]), int(objects[0])),
            "precision": _share(hits / np.maximum(detections, 1), int(hits[0]), int(detections[0])),
            "f1": _score(_ratio(2 * hits, detections + objects), int(objects[0])),
            "false_positives_per_field": _rate(detections - hits, count),
        }

    def sensitivity_of(self, of_class: int, threshold: float) -> Figure | None:
        """Returns the share of one class's objects that is found, or None if none is boxed."""
        found = (self._scores >= threshold) & self._hits & (self._classes == of_class)
        members = self._fields[found], self._true_fields[self._true_classes == of_class]
        count = len(self._once)
        by_field = np.array([np.bincount(fields, minlength=count) for fields in members])
        hits, objects = by_field @ _resamples(count).T
        return _share(_ratio(hits, objects), int(hits[0]), int(objects[0])) if objects[0] else None

    def counts_by_field(self, threshold: float) -> Integers:
        """Returns three rows: each field's hits, its detections and its objects."""
        kept = self._scores >= threshold
        members = self._fields[kept & self._hits], self._fields[kept], self._true_fields
        return np.array([np.bincount(fields, minlength=len(self._once)) for fields in members])

    def resampled_figures(self, threshold: float) -> dict[str, Floats]:
        """Returns the main figures for these fields, each followed by its value in every resample.

        The same number of fields is always resampled in the same way, so two models' values pair.
        """
        count = len(self._once)
        resamples = _resamples(count)
        hits, detections, objects = self.counts_by_field(threshold) @ resamples.T
        return {
            "average_precision": np.array(list(map(self.mean_average_precision, resamples))),
            "sensitivity": _ratio(hits, objects),
            "false_positives_per_field": (detections - hits) / count,
        }


def choose_threshold(curve: Curve, sensitivity: float | None = None) -> float | None:
    """Returns the highest threshold that reaches `sensitivity`, or None if none does.

    With no `sensitivity`, it returns the threshold that gives the best F1.
    """
    if sensitivity is None:
        suits = curve.f1 == curve.f1.max(initial=0)
    else:
        suits = curve.sensitivity >= sensitivity
    return best_cutoff(curve.thresholds, suits) if suits.any() else None


def patch_auroc(positives: Sequence[Floats32], negatives: Sequence[Floats32]) -> Figure:
    """Returns the AUROC of windows on an object against windows clear of any.

    Each argument has an array of the windows' scores for each field.
    """
    count = len(positives)
    scores = np.concatenate(positives)
    fields = np.repeat(np.arange(count), [len(part) for part in positives])
    wins = np.zeros((count, count))  # These are of one field's positives over another's negatives.
    for column, others in enumerate(map(np.sort, negatives)):
        below = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
        wins[:, column] = np.bincount(fields, below / 2, count)
    weights = _resamples(count)
    pairs = (weights @ list(map(len, positives))) * (weights @ list(map(len, negatives)))
    return _score(_ratio(((weights @ wins) * weights).sum(axis=1), pairs), len(scores))


def _resamples(fields: int) -> Floats:
    """Returns how often each field counts: once in the first row, and as drawn in the others."""
    drawn = np.random.default_rng(0).multinomial(fields, np.full(fields, 1 / fields), RESAMPLES)
    return np.vstack([np.ones(fields), drawn])


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.nan)


def _figure(by_resample: Sequence[float] | Floats) -> Figure:
    value, *resampled = by_resample
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    return Figure(value=value, low=min(low, value), high=max(high, value))


def _share(by_resample: Floats, count: int, total: int) -> Figure:
    """Returns a share whose interval is at least as wide as for independent objects."""
    if not total:
        return _widened(_figure(by_resample), low=0, high=1)
    independent = wilson(count, total)
    return _widened(_figure(by_resample), low=independent.low, high=independent.high)


def _rate(counts_by_resample: Floats, fields: int) -> Figure:
    """Returns a count per field, whose interval is at least as wide as a Poisson count's."""
    seen = counts_by_resample[0]
    low, high = gammaincinv(seen, 0.025) if seen else 0, gammaincinv(seen + 1, 0.975)
    return _widened(_figure(counts_by_resample / fields), low=low / fields, high=high / fields)


def _score(by_resample: Sequence[float] | Floats, objects: int) -> Figure:
    """Returns a score from 0 to 1 that is no surer than finding all of the objects, or none, is."""
    low, high = wilson(objects, objects).low, wilson(0, objects).high
    return _widened(_figure(by_resample), low=low, high=high)


def _widened(figure: Figure, low: float = math.inf, high: float = -math.inf) -> Figure:
    return Figure(value=figure.value, low=min(figure.low, low), high=max(figure.high, high))
