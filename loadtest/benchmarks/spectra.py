"""Compares the CPU time of a spectrum in labwatt and in MALDIquant, and the peaks that they find.

    python -m loadtest.benchmarks.spectra FOLDER [--store STORE --task TASK] [--rounds 5]

FOLDER holds Bruker spectra, or mzML, mzXML or text files of one spectrum each. MALDIquant (Debian's
r-cran-maldiquant and r-cran-maldiquantforeign) reads each, applies the DRIAMS recipe and finds the
peaks, but makes no bins and runs no model.
labwatt is timed up to both sets of features and, given a task, up to `labwatt.predict`'s answers.
The sides take turns, and neither's start-up is counted.
"""

import argparse
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import labwatt
from labwatt.core.arrays import Floats
from labwatt.files.spectra.folder import find_spectra, read_spectra
from labwatt.spectra.features import FeatureSet
from labwatt.spectra.recipe import preprocess
from labwatt.spectra.spectrum import Spectrum

# It reads the spectra's paths, and prints its CPU seconds and then a line of peaks for each.
MALDIQUANT_SCRIPT = """
suppressMessages({library(MALDIquant); library(MALDIquantForeign); library(readBrukerFlexData)})
spectrum_of <- function(path) {
    if (!dir.exists(path)) return(import(path, verbose = FALSE)[[1]])
    raw <- readBrukerFlexFile(file.path(path, "fid"))$spectrum
    createMassSpectrum(raw$mass, raw$intensity)
}
peaks_of <- function(path) {
    s <- transformIntensity(spectrum_of(path), "sqrt")
    s <- smoothIntensity(s, "SavitzkyGolay", halfWindowSize = 10)
    s <- removeBaseline(removeBaseline(s, "SNIP", iterations = 20), "SNIP", iterations = 100)
    s <- trim(calibrateIntensity(s, "TIC"), c(2000, 20000))
    detectPeaks(s, method = "MAD", halfWindowSize = 20, SNR = 2)
}
options(warn = -1)
paths <- readLines("stdin")
warm <- lapply(head(paths, 10), peaks_of)
used <- system.time(found <- lapply(paths, peaks_of))
cat(used[["user.self"]] + used[["sys.self"]], "\\n")
for (peaks in found) cat(sprintf("%.9f", mass(peaks)), "\\n")
"""
TOLERANCE_DA = 1e-6


def run_maldiquant(paths: list[Path]) -> tuple[float, list[Floats]]:
    """Returns MALDIquant's CPU seconds for all the spectra, and the masses of each one's peaks."""
    listed = "".join(f"{path}\n" for path in paths)
    command = ["Rscript", "-e", MALDIQUANT_SCRIPT]
    seconds, *lines = subprocess.check_output(command, input=listed, text=True).splitlines()
    return float(seconds), [np.array(line.split(), np.float64) for line in lines]


def make_features(folder: Path) -> list[Floats]:
    """Takes each spectrum from its files to both sets of features, and returns its peaks."""
    peaks = []
    for acquisition in read_spectra(folder):
        if not isinstance(acquisition.spectrum, Spectrum):
            raise SystemExit(f"{acquisition.name}: {acquisition.spectrum}")
        processed = preprocess(acquisition.spectrum)
        for feature_set in FeatureSet:
            feature_set.row(processed)
        peaks.append(processed.peak_masses)
    return peaks


def cpu_seconds(work: Callable[[], object]) -> float:
    """Returns the CPU time that all of this process's threads spend on the work."""
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    """Prints each side's median cost, and how many lists of peaks agree."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--store", type=Path)
    parser.add_argument("--task")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    paths = find_spectra(arguments.folder)
    works: dict[str, Callable[[], object]] = {
        "labwatt, to features": partial(make_features, arguments.folder)
    }
    if arguments.task:
        works["labwatt, to answers"] = partial(
            labwatt.predict, arguments.folder, task=arguments.task, models=arguments.store
        )
    for work in works.values():
        work()

    seconds: dict[str, list[float]] = {name: [] for name in ["MALDIquant", *works]}
    for _ in range(arguments.rounds):
        their_seconds, their_peaks = run_maldiquant(paths)
        seconds["MALDIquant"].append(their_seconds)
        for name, work in works.items():
            seconds[name].append(cpu_seconds(work))
    for name, times in seconds.items():
        share = median(np.divide(times, seconds["MALDIquant"]))
        cost_ms = 1000 * median(times) / len(paths)
        print(f"{name:22} {cost_ms:6.2f} CPU ms a spectrum, {share:.2f} of MALDIquant's")

    same = 0
    for ours, theirs in zip(make_features(arguments.folder), their_peaks, strict=True):
        same += len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=TOLERANCE_DA)
    print(f"The peaks are the same in {same} of {len(paths)} spectra.")


if __name__ == "__main__":
    main()
