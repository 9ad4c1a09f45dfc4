import numpy as np
import pytest
from scipy.signal import savgol_filter
from scipy.stats import median_abs_deviation

from labwatt.files.spectra.folder import read_spectra
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.features import FeatureSet
from labwatt.spectra.recipe import preprocess
from labwatt.spectra.signal import find_peaks, robust_deviation, smooth, without_baseline
from labwatt.spectra.spectrum import MOST_POINTS, Spectrum
from labwatt.spectra.synthetic import Organism


@pytest.fixture
def spectrum():
    rng = np.random.default_rng(0)
    return Organism.random(rng).measure(rng)


@pytest.mark.parametrize("name", ["biotyper", "species1", "triatomine"])
def test_masses_bins_and_peaks_are_maldiquants(shared_data, name):
    def reference(suffix):
        path = shared_data / "maldi" / "reference" / f"{name}.{suffix}"
        return np.loadtxt(path, delimiter=",", skiprows=1).T

    [acquisition] = read_spectra(shared_data / "maldi" / "formats" / "bruker" / name)
    processed = preprocess(acquisition.spectrum)
    masses, raw, *_ = reference("steps.csv.gz")
    edges, bins = reference("bins.csv.gz")
    peak_masses, heights, _ = reference("peaks.csv")

    assert np.abs(acquisition.spectrum.masses - masses).max() < 1e-6
    assert np.array_equal(acquisition.spectrum.intensities, raw)
    assert np.array_equal(FeatureSet.BINS.lower_edges_da(), edges)
    assert FeatureSet.BINS.row(processed) == pytest.approx(bins, rel=1e-6, abs=0)
    assert np.abs(processed.peak_masses - peak_masses).max() < 1e-6
    assert processed.peak_heights == pytest.approx(heights, rel=1e-6, abs=0)


def test_smoothing_is_scipys_cubic_filter_clipped_at_zero():
    values = np.random.default_rng(0).exponential(size=200) ** 4
    assert smooth(values) == pytest.approx(savgol_filter(values, 21, 3).clip(0))


def test_a_sloping_baseline_goes_and_a_narrow_peak_stays():
    peak = np.zeros(1000)
    peak[495:505] = 7
    assert without_baseline(np.arange(1000.0) + peak, [20, 100]) == pytest.approx(peak)


def test_a_faint_peak_on_a_high_baseline_keeps_its_digits():
    values = np.full(300, 100.0)
    values[150] += 1e-4
    assert without_baseline(values, [20, 100])[150] == pytest.approx(1e-4, rel=1e-6)


@pytest.mark.parametrize("count", [1, 2, 201, 5000, 5001])
@pytest.mark.parametrize("sampled_scale", [1, 0, 100])
def test_the_deviation_is_exact_even_if_the_sample_misleads(count, sampled_scale):
    values = np.random.default_rng(0).exponential(size=count)
    values[::41] *= sampled_scale
    assert robust_deviation(values) == pytest.approx(1.4826 * median_abs_deviation(values), 1e-12)


def test_a_peak_is_the_first_highest_point_within_twenty():
    values = np.zeros(300)
    values[[0, 50, 70, 91, 150, 151, 200, 299]] = 3, 5, 4, 3, 6, 6, 1, 2
    assert find_peaks(values, 1).tolist() == [0, 50, 91, 150, 299]


def test_the_strength_of_the_signal_does_not_change_the_bins(spectrum):
    stronger = Spectrum.of(spectrum.masses, 9 * spectrum.intensities)
    assert preprocess(stronger).bins == pytest.approx(preprocess(spectrum).bins, abs=1e-7)


def test_an_export_without_zeros_gives_the_whole_spectrums_bins(spectrum):
    counts = np.where(spectrum.intensities < 150, 0, spectrum.intensities)
    counts[-1] = 1
    kept = counts > 0
    whole = preprocess(Spectrum.of(spectrum.masses, counts))
    export = preprocess(Spectrum.of(spectrum.masses[kept], counts[kept]))
    assert kept.mean() < 0.7
    assert export.bins == pytest.approx(whole.bins, abs=1e-9)


def test_equal_steps_of_mass_are_not_taken_for_omitted_zeros(spectrum):
    masses = np.arange(2000.5, 20_000)
    resampled = Spectrum.of(masses, np.interp(masses, spectrum.masses, spectrum.intensities))
    assert preprocess(resampled).point_count == len(masses)


def test_the_fifty_tallest_listed_peaks_mark_their_bins():
    masses = [1999, 2410, 2419.9, 20_000, *range(3000, 4000, 10)]
    heights = [900, 800, 800, 800, *range(200, 100, -1)]
    processed = preprocess(Spectrum.of(masses, heights, is_peak_list=True))
    marked = FeatureSet.PEAKS.lower_edges_da()[FeatureSet.PEAKS.row(processed) == 1]
    assert marked.tolist() == [2410, *range(3000, 3470, 10), 19_990]
    with pytest.raises(Refusal, match="peak list"):
        FeatureSet.BINS.row(processed)


def test_points_are_put_in_order_and_negative_counts_become_zero():
    spectrum = Spectrum.of([3, 1, 2], [30, -10, 20])
    assert (spectrum.masses.tolist(), spectrum.intensities.tolist()) == ([1, 2, 3], [0, 20, 30])


@pytest.mark.parametrize(
    ("masses", "intensities", "words"),
    [
        ([1, 2], [1], "2 masses but 1 intensities"),
        ([1, np.nan], [1, 1], "has a mass"),
        ([-1, 2], [1, 1], "has a mass"),
        ([1, 2], [1, np.inf], "has an intensity"),
        ([1, 1], [1, 2], "repeats a mass"),
        ([], [], "empty spot"),
        (np.arange(2000, 20_000), np.zeros(18_000), "empty spot"),
        (np.arange(2000, 20_000), np.ones(18_000), "empty spot"),
        (np.arange(100, 2100), np.ones(2000), "only 100 points"),
    ],
)
def test_arrays_that_cannot_be_processed_are_refused(masses, intensities, words):
    with pytest.raises(Refusal, match=words):
        preprocess(Spectrum.of(masses, intensities))


@pytest.mark.parametrize(
    "masses", [np.arange(MOST_POINTS + 1), np.append(50 + 1e-6 * np.arange(300), 140) ** 2]
)
def test_too_many_points_are_refused_whether_given_or_omitted(masses):
    with pytest.raises(Refusal) as refused:
        preprocess(Spectrum.of(masses, np.ones(len(masses))))
    assert refused.value.code == RefusalCode.TOO_LARGE
