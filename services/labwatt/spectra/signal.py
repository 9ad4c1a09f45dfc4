"""The steps of preprocessing, each of which gives what MALDIquant's function of that job gives."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labwatt.core.arrays import Floats, Floats32, Indices

SMOOTHING_POINTS = 21
_SMOOTHING_DEGREE = 3
_PEAK_HALF_WINDOW_POINTS = 20
# This makes the median absolute deviation of normal noise equal its standard deviation.
_MAD_SCALE = 1.4826
_SAMPLE_STEP = 41


def smooth(values: Floats) -> Floats:
    """Returns the values after a cubic Savitzky-Golay filter of 21 points, with none below 0."""
    fit, half = _polynomial_fit(), SMOOTHING_POINTS // 2
    smoothed = np.correlate(values, fit[half], "same")
    # No window is centred on the points at each end, so they lie on the last whole window's curve.
    smoothed[:half] = fit[:half] @ values[:SMOOTHING_POINTS]
    smoothed[-half:] = fit[-half:] @ values[-SMOOTHING_POINTS:]
    return np.asarray(np.maximum(smoothed, 0))


@cache
def _polynomial_fit() -> Floats:
    """Returns the matrix that takes a window's values to those of their least-squares cubic."""
    powers = np.vander(np.linspace(-1, 1, SMOOTHING_POINTS), _SMOOTHING_DEGREE + 1)
    return powers @ np.linalg.pinv(powers)


def without_baseline(values: Floats, widths_points: Sequence[int]) -> Floats:
    """Returns the values less a SNIP baseline of each width in turn.

    This is the largest part of a spectrum's cost, which single precision nearly halves.
    """
    heights = values.astype(np.float32)
    for width in widths_points:
        heights -= _snip_baseline(heights, width)
    return heights.astype(np.float64)


def _snip_baseline(heights: Floats32, widest_points: int) -> Floats32:
    """Clips each point to the mean of the two at some distance from it, for ever less distance."""
    baseline, buffer, half = heights.copy(), np.empty_like(heights), np.array(0.5, np.float32)
    for distance in range(widest_points, 0, -1):
        means, inner = buffer[: -2 * distance], baseline[distance:-distance]
        np.add(baseline[: -2 * distance], baseline[2 * distance :], out=means)
        np.multiply(means, half, out=means)
        np.minimum(inner, means, out=inner)
    return baseline


def robust_deviation(values: Floats) -> float:
    """Returns the scaled median absolute deviation, which peaks hardly raise."""
    return _MAD_SCALE * _median(np.abs(values - _median(values)))


def _median(values: Floats) -> float:
    """Returns what np.median does, but orders only the values that a sample shows to be near it."""
    sample = np.sort(values[::_SAMPLE_STEP])
    low, high = sample[int(0.44 * len(sample))], sample[int(0.56 * len(sample))]
    is_lower = values < low
    near = np.sort(values.compress(~is_lower & (values <= high)))
    skipped = int(np.count_nonzero(is_lower))
    first, second = (len(values) - 1) // 2 - skipped, len(values) // 2 - skipped
    if first < 0 or second >= len(near):
        return float(np.median(values))
    return float(near[first] + near[second]) / 2


def find_peaks(values: Floats, least_height: float) -> Indices:
    """Returns the points above `least_height` that are the highest within 20 points either way."""
    half = _PEAK_HALF_WINDOW_POINTS
    margin = np.zeros(half)
    padded = np.concatenate([margin, values, margin])
    before, after = padded[half - 1 : -half - 1], padded[half + 1 : -half + 1]
    summits = np.flatnonzero((values > least_height) & (values > before) & (values >= after))
    windows = sliding_window_view(padded, 2 * half + 1)[summits]
    return np.compress(windows.argmax(axis=1) == half, summits)
