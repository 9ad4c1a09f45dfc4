"""The moving average that keeps one odd hour from raising an alarm."""

from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from labwatt.core.arrays import Floats


def smoothed(hourly_risks: ArrayLike, newest_weight: float) -> Floats:
    """Returns the exponential moving average of the risks, starting at the first hour's.

    A weight of 1 changes nothing.
    """
    risks = np.asarray(hourly_risks, np.float64).tolist()
    averages = accumulate(risks, lambda earlier, risk: earlier + newest_weight * (risk - earlier))
    return np.fromiter(averages, np.float64)
