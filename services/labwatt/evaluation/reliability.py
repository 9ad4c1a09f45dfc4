"""Measures calibration: whether outcomes happen as often as the probabilities say."""

import numpy as np

from labwatt.core.arrays import Flags, Floats
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson

MOST_BINS = 10
LEAST_PER_BIN = 30


def reliability(happened: Flags, probabilities: Floats) -> list[tuple[float, Figure]]:
    """Returns the mean probability and the observed share in each of some equally filled bins."""
    bins = int(np.clip(len(probabilities) // LEAST_PER_BIN, 2, MOST_BINS))
    edges = np.quantile(probabilities, np.arange(1, bins) / bins)
    bin_of = edges.searchsorted(probabilities)
    points = []
    for index in np.unique(bin_of):
        rows = bin_of == index
        observed = wilson(int(happened[rows].sum()), int(rows.sum()))
        points.append((float(probabilities[rows].mean()), observed))
    return points
