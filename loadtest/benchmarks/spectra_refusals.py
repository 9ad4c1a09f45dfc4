"""Spoils real spectra, and prints the share that the checks of the signal refuse.

    python -m loadtest.benchmarks.spectra_refusals FOLDER [FOLDER ...]

Each folder is measured alone, in four folds: the limits come from three, and judge the fourth.
A spot's replicates are in one fold, and so are a sample's if the folder has many samples.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from labwatt.files.spectra.folder import read_spectra
from labwatt.lab.refusal import Refusal
from labwatt.spectra.quality import SpectrumLimits
from labwatt.spectra.recipe import preprocess
from labwatt.spectra.signal import smooth, without_baseline
from labwatt.spectra.spectrum import Spectrum

Fault = Callable[[Spectrum], Spectrum]

FOLDS = 4
RNG = np.random.default_rng(0)


def with_less_sample(share: float) -> Fault:
    """Returns a fault that scales the peaks down, and keeps the baseline and the noise."""

    def spoil(spectrum: Spectrum) -> Spectrum:
        trace = smooth(spectrum.intensities)
        baseline = trace - without_baseline(trace, [100])
        fainter = (baseline + share * (trace - baseline)).clip(0)
        # The variance of a count goes with its size.
        variance_per_count = np.mean((spectrum.intensities - trace) ** 2 / (trace + 1))
        counts = RNG.normal(fainter, np.sqrt(variance_per_count * fainter))
        return Spectrum.of(spectrum.masses, counts.round())

    return spoil


def with_noise(factor: float) -> Fault:
    """Returns a fault that multiplies the noise, as the square of that many fewer shots would."""

    def spoil(spectrum: Spectrum) -> Spectrum:
        roots = np.sqrt(spectrum.intensities)
        added = np.std(roots - smooth(roots)) * np.sqrt(factor**2 - 1)
        return Spectrum.of(spectrum.masses, RNG.normal(roots, added).clip(0) ** 2)

    return spoil


def shifted(ppm: float) -> Fault:
    """Returns a fault that moves every mass by this share, up or down at random."""
    return lambda s: Spectrum.of(s.masses * (1 + RNG.choice([-ppm, ppm]) / 1e6), s.intensities)


def cut_to(lowest_da: float, highest_da: float) -> Fault:
    """Returns a fault that keeps only this range of masses."""

    def spoil(spectrum: Spectrum) -> Spectrum:
        kept = (spectrum.masses >= lowest_da) & (spectrum.masses <= highest_da)
        return Spectrum.of(spectrum.masses[kept], spectrum.intensities[kept])

    return spoil


FAULTS: dict[str, Fault] = {
    "as measured": lambda spectrum: spectrum,
    "empty spot": with_less_sample(0),
    **{f"{share:.0%} of the peaks' height": with_less_sample(share) for share in (0.03, 0.1)},
    **{f"{factor} times the noise": with_noise(factor) for factor in (2, 4, 8)},
    **{f"masses off by {ppm:,} ppm": shifted(ppm) for ppm in (500, 1500, 2000, 3000, 10_000)},
    "cut to 2,000-15,000 Da": cut_to(2_000, 15_000),
    "cut to 3,000-20,000 Da": cut_to(3_000, 20_000),
    "half the sampling rate": lambda s: Spectrum.of(s.masses[::2], s.intensities[::2]),
}


def read_folds(folder: Path) -> list[list[Spectrum]]:
    """Returns the folder's readable spectra, dealt into folds by sample or by spot."""
    acquisitions = list(read_spectra(folder))
    has_many_samples = len({a.origin.sample_id for a in acquisitions}) > 2 * FOLDS
    groups = defaultdict(list)
    for acquisition in acquisitions:
        if isinstance(acquisition.spectrum, Spectrum):
            origin = acquisition.origin
            spot = "" if has_many_samples else origin.spot
            groups[origin.sample_id, spot].append(acquisition.spectrum)
    folds: list[list[Spectrum]] = [[] for _ in range(FOLDS)]
    for number, group in enumerate(groups.values()):
        folds[number % FOLDS] += group
    return folds


def is_refused(spectrum: Spectrum, limits: SpectrumLimits) -> bool:
    """Returns whether any check of the signal refuses the spectrum."""
    try:
        limits.check(preprocess(spectrum))
    except Refusal:
        return True
    return False


def main() -> None:
    """Prints a line for each folder and fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    for folder in parser.parse_args().folders:
        folds = read_folds(folder)
        refusals: dict[str, list[bool]] = defaultdict(list)
        for held_out in folds:
            training = [preprocess(s) for fold in folds if fold is not held_out for s in fold]
            limits = SpectrumLimits.learn(training)
            for name, spoil in FAULTS.items():
                refusals[name] += [is_refused(spoil(spectrum), limits) for spectrum in held_out]
        for name, flags in refusals.items():
            print(f"{folder.name:12} {name:28} refused {np.mean(flags):6.1%} of {len(flags)}")


if __name__ == "__main__":
    main()
