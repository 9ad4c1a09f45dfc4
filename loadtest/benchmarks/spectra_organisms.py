"""Prints how many spectra the whole guard refuses: held out, mixed, or of other organisms.

    python -m loadtest.benchmarks.spectra_organisms FOLDER LABELS TARGET GROUP [--others FOLDER]

LABELS is a CSV file with each spectrum's `path`, its class in TARGET and its isolate in GROUP.
The guard learns from three quarters of the isolates in turn, and judges each spectrum alone.
A mixture is the sum of two held-out spectra of different classes, scaled to their shares.
"""

import argparse
import csv
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import numpy as np

from labwatt.core.arrays import Flags
from labwatt.files.spectra.folder import read_spectra
from labwatt.spectra.isolate import IsolateGuard, Replicate, as_replicate
from labwatt.spectra.spectrum import Spectrum

FOLDS = 4
MIXTURES_PER_PAIR = 4
RNG = np.random.default_rng(0)


def mixture(first: Spectrum, second: Spectrum, share: float) -> Replicate:
    """Returns the spectrum of a spot in which the second has this share of the counts."""
    added = np.interp(first.masses, second.masses, second.intensities)
    added *= first.intensities.sum() / added.sum()
    return as_replicate(Spectrum.of(first.masses, (1 - share) * first.intensities + share * added))


def main() -> None:
    """Prints a line for each kind of spectrum that is sent."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("target")
    parser.add_argument("group")
    parser.add_argument("--others", type=Path)
    arguments = parser.parse_args()
    with arguments.labels.open(encoding="utf-8") as file:
        row_by_path = {row["path"]: row for row in csv.DictReader(file)}
    spectra, rows = [], []
    for acquisition in read_spectra(arguments.folder):
        if isinstance(acquisition.spectrum, Spectrum):
            spectra.append(acquisition.spectrum)
            rows.append(row_by_path[acquisition.name])
    replicates = list(map(as_replicate, spectra))
    classes, labels = np.unique([row[arguments.target] for row in rows], return_inverse=True)
    groups = np.unique([row[arguments.group] for row in rows], return_inverse=True)[1]
    others = []
    if arguments.others:
        others = [as_replicate(each.spectrum) for each in read_spectra(arguments.others)]
    refusals: dict[str, list[bool]] = defaultdict(list)

    def guard_without(held: Flags) -> IsolateGuard:
        numbers, firsts = np.unique(groups[~held], return_index=True)
        isolates = [[replicates[row] for row in np.flatnonzero(groups == n)] for n in numbers]
        return IsolateGuard.learn(isolates, labels[~held][firsts], numbers)

    def send(name: str, guard: IsolateGuard, sent: list[Replicate]) -> None:
        refusals[name] += [bool(guard.check([each]).refusal) for each in sent]

    for fold in range(FOLDS):
        held = groups % FOLDS == fold
        guard = guard_without(held)
        send("held out", guard, [replicates[row] for row in np.flatnonzero(held)])
        send("other organisms", guard, others)
        for pair in permutations(np.unique(labels[held]), 2):
            first, second = (
                RNG.choice(np.flatnonzero(held & (labels == label)), MIXTURES_PER_PAIR)
                for label in pair
            )
            for share in (0.5, 0.25, 0.1):
                mixed = [
                    mixture(spectra[one], spectra[two], share)
                    for one, two in zip(first, second, strict=True)
                ]
                send(f"with {share:.0%} of another class", guard, mixed)
    for label, name in enumerate(classes if len(classes) > 2 else ()):
        sent = [replicates[row] for row in np.flatnonzero(labels == label)]
        send(f"{name}, left out of training", guard_without(labels == label), sent)
    for name, flags in refusals.items():
        print(f"{name:36} refused {sum(flags)} of {len(flags)}")


if __name__ == "__main__":
    main()
