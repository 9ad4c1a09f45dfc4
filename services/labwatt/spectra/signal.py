"""The steps of preprocessing, each of which gives what MALDIquant's function of that job gives."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labwatt.core.arrays import Floats, Indices

SMOOTHING_POINTS = 21
_SMOOTHING_DEGREE = 3
_PEAK_HALF_WINDOW_POINTS = 20
# This makes the median absolute deviation of normal noise equal its standard deviation.
_MAD_SCALE = 1.4826
_SAMPLE_STEP = 41
_FLOATS_PER_CACHE_LINE = 8


def smooth(values: Floats) -> Floats:
    """Returns the values after a cubic Savitzky-Golay filter of 21 points, with none below 0."""
    fit, half = _polynomial_fit(), SMOOTHING_POINTS // 2
    weights, smoothed = fit[half], np.empty_like(values)
    # NumPy is several times as fast with up to 11 weights, so the window is taken in two parts.
    smoothed[half:-half] = np.correlate(values[: -half - 1], weights[:half])
    smoothed[half:-half] += np.correlate(values[half:], weights[half:])
    # No window is centred on the points at each end, so they lie on the last whole window's curve.
    smoothed[:half] = fit[:half] @ values[:SMOOTHING_POINTS]
    smoothed[-half:] = fit[-half:] @ values[-SMOOTHING_POINTS:]
    return np.maximum(smoothed, 0, out=smoothed)


@cache
def _polynomial_fit() -> Floats:
    """Returns the matrix that takes a window's values to those of their least-squares cubic."""
    powers = np.vander(np.linspace(-1, 1, SMOOTHING_POINTS), _SMOOTHING_DEGREE + 1)
    return powers @ np.linalg.pinv(powers)


def without_baseline(values: Floats, widths_points: Sequence[int]) -> Floats:
    """Returns the values less a SNIP baseline of each width in turn."""
    for width in widths_points:
        values = values - _snip_baseline(values, width)
    return values


def _snip_baseline(heights: Floats, widest_points: int) -> Floats:
    """Clips each point to the mean of the two at some distance from it, for ever less distance.

    This is the largest part of a spectrum's cost. Single precision would halve it, but a faint bin
    is a small difference of large numbers, and would keep only three digits.
    """
    count, means = len(heights), _aligned(len(heights))
    # Infinite neighbours leave the points at each end as they are.
    margin = widest_points + -widest_points % _FLOATS_PER_CACHE_LINE
    padded = _aligned(count + 2 * margin)
    padded[:margin] = padded[-margin:] = np.inf
    baseline, half = padded[margin:-margin], np.array(0.5)
    baseline[:] = heights
    for distance in range(widest_points, 0, -1):
        before, after = margin - distance, margin + distance
        np.add(padded[before : before + count], padded[after : after + count], out=means)
        np.multiply(means, half, out=means)
        np.minimum(baseline, means, out=baseline)
    return baseline


def _aligned(count: int) -> Floats:
    """Returns an empty array that begins a cache line, where vector instructions are faster."""
    spare = np.empty(count + _FLOATS_PER_CACHE_LINE)
    start = -(spare.ctypes.data // spare.itemsize) % _FLOATS_PER_CACHE_LINE
    return spare[start : start + count]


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
