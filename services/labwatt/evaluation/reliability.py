"""Whether probabilities mean what they say."""

import numpy as np

from labwatt.core.arrays import Flags, Floats
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.proportions import wilson

MOST_BINS = 10
LEAST_PER_BIN = 30


def reliability(happened: Flags, probabilities: Floats) -> list[tuple[float, Figure]]:
    """For bins of about equal size: the mean probability given, and the share that happened."""
    bins = int(np.clip(len(probabilities) // LEAST_PER_BIN, 2, MOST_BINS))
    edges = np.quantile(probabilities, np.arange(1, bins) / bins)
    bin_of = edges.searchsorted(probabilities)
    members = (bin_of == index for index in np.unique(bin_of))
    return [
        (float(probabilities[rows].mean()), wilson(int(happened[rows].sum()), int(rows.sum())))
        for rows in members
    ]
