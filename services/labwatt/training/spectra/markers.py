"""Describes how the classes' spectra differ, for the report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats, Integers, Matrix
from labwatt.evaluation.roc import auroc
from labwatt.spectra.features import FeatureSet

_MOST_MARKERS = 10
# Bins this near each other are taken to be one peak.
_PEAK_WIDTH_DA = 20


@dataclass(frozen=True)
class Marker:
    """A bin in which one class stands apart from the others."""

    column: int
    lower_mass_da: int
    label: int
    is_higher: bool
    # How well this bin alone tells that class from the rest, in the training isolates.
    auroc: float


def class_means(matrix: Matrix, labels: Integers) -> Floats:
    """Returns each class's mean row."""
    means = [matrix[labels == label].mean(axis=0) for label in range(labels.max() + 1)]
    return np.array(means, np.float64)


def find_markers(
    matrix: Matrix, labels: Integers, features: FeatureSet, columns: Sequence[int]
) -> list[Marker]:
    """Returns the `columns` that best separate a class from the rest, with the best first.

    A difference is measured against the bin's spread plus a typical bin's, so that a faint bin
    cannot come first by chance.
    """
    values, means = matrix[:, columns], class_means(matrix, labels)[:, columns]
    spreads = (values - means[labels]).std(axis=0)
    others = (means.sum(axis=0) - means) / (len(means) - 1)
    effects = (means - others) / (spreads + (spreads.mean() or 1))
    # Of two classes, a marker is described for the positive one.
    standing_out = np.abs(effects).argmax(axis=0) if len(means) > 2 else np.ones(len(columns), int)
    markers: list[Marker] = []
    edges = features.lower_edges_da()
    for position in np.argsort(-np.abs(effects).max(axis=0), kind="stable"):
        mass, label = int(edges[columns[position]]), int(standing_out[position])
        if any(abs(mass - each.lower_mass_da) <= _PEAK_WIDTH_DA for each in markers):
            continue
        is_higher = bool(effects[label, position] > 0)
        scores = values[:, position].astype(float) * (1 if is_higher else -1)
        area = auroc((labels == label).astype(int), scores).value
        markers.append(Marker(int(columns[position]), mass, label, is_higher, area))
        if len(markers) == _MOST_MARKERS:
            break
    return markers
