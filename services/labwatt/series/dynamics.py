"""How signs move: regularity, fluctuation, texture, correlation and spectrum.

A window is the last axis of an array: evenly spaced values, oldest first, with NaN before the
sign's first reading. Each measure is NaN where the window cannot support it.
"""

from functools import cache

import numpy as np

from labwatt.core.arrays import Flags, Floats, Indices
from labwatt.series.history import ratio

LEAST_POINTS = 8
LEVELS = 5
BOX_LENGTHS = (4, 6, 8, 12)
BANDS_HZ = {"low-frequency power": (0.04, 0.15), "high-frequency power": (0.15, 0.4)}
LEAST_SAMPLING_HZ = 0.8
SPECTRUM_SECONDS = 300
# A spread below this share of the values is rounding, not movement.
_FLAT = 1e-9


def standardised(windows: Floats) -> Floats:
    """Scales each window to a mean of 0 and a standard deviation of 1.

    A flat window becomes all 0, and one with too few points all NaN.
    """
    points = _present(windows)
    mean = ratio(np.nansum(windows, -1), points, LEAST_POINTS - 1)[..., None]
    centred = windows - mean
    deviation = np.sqrt(_mean(centred**2))[..., None]
    scores: Floats = centred / np.where(deviation > _FLAT * np.abs(mean), deviation, np.inf)
    return scores


def shape(scores: Floats) -> dict[str, Floats]:
    """Returns the skewness and kurtosis of standardised windows."""
    squares = scores * scores
    return {"skewness": _mean(squares * scores), "kurtosis": _mean(squares * squares)}


def approximate_entropy(scores: Floats) -> Floats:
    """Returns Pincus's approximate entropy, for runs of 2 points that match within 0.2 SD."""
    points = scores.astype(np.float32)
    close = np.abs(points[..., :, None] - points[..., None, :]) <= 0.2
    pairs = close[..., 1:, 1:] & close[..., :-1, :-1]
    triples = pairs[..., 1:, 1:] & close[..., :-2, :-2]

    def mean_log_share(matches: Flags) -> Floats:
        match_counts = np.einsum("...j->...", matches.view(np.uint8)).astype(np.float64)
        # A run matches itself, unless it holds a NaN.
        counts = np.where(match_counts > 0, match_counts, np.nan)
        return _mean(np.log(ratio(counts, _present(counts)[..., None])))

    entropy: Floats = mean_log_share(pairs) - mean_log_share(triples)
    return entropy


def fluctuation_exponent(scores: Floats) -> Floats:
    """Returns the exponent of detrended fluctuation analysis.

    It is about 0.5 for noise, and higher for a sign that wanders.
    """
    # Adding `0 * scores` puts back the NaNs that the sum took for zeros.
    walk = np.nancumsum(scores, -1) + 0 * scores
    log_sizes = []
    for length in BOX_LENGTHS:
        residuals = walk.reshape(-1, length) @ _detrender(length)
        variance = _mean(residuals.reshape(walk.shape) ** 2)
        log_sizes.append(np.log(np.where(variance > _FLAT, variance, np.nan)) / 2)
    log_lengths = np.log(BOX_LENGTHS) - np.log(BOX_LENGTHS).mean()
    slope: Floats = (np.stack(log_sizes, -1) * log_lengths).sum(-1) / (log_lengths**2).sum()
    return slope


@cache
def _detrender(length: int) -> Floats:
    """Returns the matrix that subtracts from a row its least-squares line."""
    line = np.vander(np.arange(float(length)), 2)
    return np.asarray(np.eye(length) - line @ np.linalg.pinv(line))


def co_occurrence(scores: Floats) -> dict[str, Floats]:
    """Returns texture measures of the table that counts which level follows which.

    A level is one standard deviation wide.
    """
    levels = np.clip(np.floor(scores + LEVELS / 2 + _FLAT), 0, LEVELS - 1)
    pairs = (levels[..., :-1] * LEVELS + levels[..., 1:]).reshape(-1, scores.shape[-1] - 1)
    cells = pairs + np.arange(len(pairs))[:, None] * LEVELS**2
    counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=len(pairs) * LEVELS**2)
    table = counts.reshape(*scores.shape[:-1], LEVELS**2).astype(np.float64)
    shares = ratio(table, table.sum(-1, keepdims=True))
    squared_steps = np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)).ravel() ** 2
    return {
        "energy": (shares**2).sum(-1),
        "inertia": (shares * squared_steps).sum(-1),
        "homogeneity": (shares / (1 + squared_steps)).sum(-1),
    }


def correlation(first: Floats, second: Floats) -> Floats:
    """Returns Pearson's correlation over the points that both windows have."""
    # Adding `0 * other` gives each window the other's NaNs.
    return _mean(standardised(first + 0 * second) * standardised(second + 0 * first))


def band_powers(hours: Floats, values: Floats, cut_hours: Indices) -> dict[str, Floats]:
    """Returns a sign's variance in each frequency band, over the five minutes before each cut."""
    powers = {band: np.full(len(cut_hours), np.nan) for band in BANDS_HZ}
    starts = np.searchsorted(hours, cut_hours - SPECTRUM_SECONDS / 3600, "right")
    ends = np.searchsorted(hours, cut_hours, "right")
    seconds = np.arange(1 - SPECTRUM_SECONDS, 1)
    frequencies_hz = np.fft.rfftfreq(SPECTRUM_SECONDS)
    taper = np.hanning(SPECTRUM_SECONDS)
    for cut in np.flatnonzero(ends - starts >= LEAST_SAMPLING_HZ * SPECTRUM_SECONDS):
        span = slice(starts[cut], ends[cut])
        even = np.interp(cut_hours[cut] + seconds / 3600, hours[span], values[span])
        spectrum = np.abs(np.fft.rfft((even - even.mean()) * taper)) ** 2
        variances = 2 * spectrum / (SPECTRUM_SECONDS * (taper**2).sum())
        for band, (low_hz, high_hz) in BANDS_HZ.items():
            inside = (frequencies_hz >= low_hz) & (frequencies_hz < high_hz)
            powers[band][cut] = variances[inside].sum()
    low, high = powers.values()
    return powers | {"ratio of low to high": ratio(low, high, _FLAT)}


def _present(windows: Floats) -> Floats:
    count: Floats = (~np.isnan(windows)).sum(-1, dtype=np.float64)
    return count


def _mean(windows: Floats) -> Floats:
    return ratio(np.nansum(windows, -1), _present(windows))
