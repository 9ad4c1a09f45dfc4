import numpy as np
import pytest

from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.quality import SpectrumLimits
from labwatt.spectra.recipe import preprocess
from labwatt.spectra.spectrum import Spectrum
from labwatt.spectra.synthetic import Organism

ORGANISMS = [Organism.random(np.random.default_rng(seed)) for seed in range(20)]


def measure(organism=ORGANISMS[0], seed=1000, **faults):
    rng = np.random.default_rng(seed)
    return organism.isolate(rng).measure(rng, **faults)


def as_peak_list(spectrum):
    processed = preprocess(spectrum)
    return Spectrum.of(processed.peak_masses, processed.peak_heights, is_peak_list=True)


def part(points):
    spectrum = measure()
    return Spectrum.of(spectrum.masses[points], spectrum.intensities[points])


@pytest.fixture(scope="module")
def limits():
    """Limits, as a bundle stores them, from one common organism and many rare ones."""
    organisms = [ORGANISMS[0]] * 40 + ORGANISMS[1:] * 3
    # The first spectrum gives its organism's pattern, and is itself miscalibrated.
    spectra = [measure(shift_ppm=4000)] + [measure(o, seed) for seed, o in enumerate(organisms)]
    learnt = SpectrumLimits.learn([preprocess(spectrum) for spectrum in spectra])
    return SpectrumLimits.model_validate_json(learnt.model_dump_json())


@pytest.mark.parametrize("organism", ORGANISMS[::4])
def test_common_and_rare_organisms_pass_until_they_are_miscalibrated(limits, organism):
    limits.check(preprocess(measure(organism, shift_ppm=400)))
    with pytest.raises(Refusal, match=r"about (2,[6-9]|3,[0-4])00 ppm above"):
        limits.check(preprocess(measure(organism, shift_ppm=3000)))


def test_another_organism_is_not_blamed_on_the_calibration(limits):
    stranger = preprocess(measure(Organism.random(np.random.default_rng(99))))
    assert limits.check(stranger) is None


@pytest.mark.parametrize(
    ("spectrum", "words"),
    [
        (measure(amount=0), "empty spot"),
        (measure(amount=0.1), "too noisy"),
        (measure(shift_ppm=-10_000), "ppm below"),
        (part(slice(15_000)), "covers only 2,000 to 13,011"),
        (part(slice(3000, None)), "covers only 3,39"),
        (part(slice(None, None, 2)), "sampling rate"),
        (as_peak_list(measure()), "trained on raw spectra"),
    ],
)
def test_each_fault_is_refused_by_name(limits, spectrum, words):
    with pytest.raises(Refusal, match=words) as refused:
        limits.check(preprocess(spectrum))
    assert refused.value.code == RefusalCode.UNSUITABLE_SPECTRUM


def test_peak_lists_have_limits_of_their_own():
    limits = SpectrumLimits.learn([preprocess(as_peak_list(measure(seed=n))) for n in range(5)])
    limits.check(preprocess(as_peak_list(measure())))
    for spectrum, words in [
        (measure(), "trained on peak lists"),
        (as_peak_list(measure(shift_ppm=3000)), "ppm above"),
        (Spectrum.of([3000, 4000], [5, 5], is_peak_list=True), "empty spot"),
    ]:
        with pytest.raises(Refusal, match=words):
            limits.check(preprocess(spectrum))
