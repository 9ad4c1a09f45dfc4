"""Writes the demo's synthetic MALDI-TOF runs. No instrument measured them, and no strain exists."""

from dataclasses import replace
from datetime import date, timedelta
from functools import reduce
from pathlib import Path

import numpy as np

from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.synthetic import write_flex
from labwatt.spectra.synthetic import Organism

MARKER_MASSES_DA = 2_415, 3_050, 4_600, 5_525, 6_595, 7_750
SUSCEPTIBLE = Organism.random(np.random.default_rng(0))
RESISTANT = reduce(Organism.with_marker, MARKER_MASSES_DA, SUSCEPTIBLE)
ANOTHER_SPECIES = Organism.random(np.random.default_rng(1))

_ISOLATES_PER_DAY = 10


def write_labelled_run(run: Path, labels: Path, count: int = 30, seed: int = 0) -> None:
    """Writes isolates of two spots each, and their labels. Every second one has the markers."""
    random, lines = np.random.default_rng(seed), ["Sample,Result"]
    for number in range(count):
        organism, result = (RESISTANT, "resistant") if number % 2 else (SUSCEPTIBLE, "susceptible")
        day, position = divmod(number, _ISOLATES_PER_DAY)
        origin = Origin(
            f"synthetic-{seed}-{number:02}",
            plate=f"plate-{day}",
            day=date(2026, 10, 5) + timedelta(days=day),
        )
        isolate = organism.isolate(random)
        for row in "AB":
            write_flex(run, replace(origin, spot=f"{row}{position + 1}"), isolate.measure(random))
        lines.append(f"{origin.sample_id},{result}")
    labels.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_troubled_run(run: Path) -> None:
    """Writes an isolate for each thing that can become of one. Its sample id says which."""
    random = np.random.default_rng(100)
    spots_by_sample = {
        "resistant": [RESISTANT.measure(random), RESISTANT.measure(random)],
        "one-spot-empty": [SUSCEPTIBLE.measure(random), SUSCEPTIBLE.measure(random, amount=0)],
        "noisy": [RESISTANT.measure(random, amount=0.1)],
        "miscalibrated": [RESISTANT.measure(random, shift_ppm=3_000)],
        "another-species": [ANOTHER_SPECIES.measure(random)],
    }
    for column, (sample, spectra) in enumerate(spots_by_sample.items(), 1):
        for row, spectrum in zip("AB", spectra, strict=False):
            write_flex(run, Origin(f"synthetic-{sample}", f"{row}{column}"), spectrum)
