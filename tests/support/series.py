"""A synthetic ward, in which the pulse of some patients climbs before they deteriorate."""

import csv

import numpy as np

TASK = "ward"
TARGET = "transferred"


def history(deteriorates, seed=0, hours=12):
    """(hours, field, value) in time order."""
    random = np.random.default_rng(seed)
    observations = [(0.0, "Age", float(random.integers(30, 90)))]
    pulse, climb = random.normal(80, 8), random.uniform(1, 5) * deteriorates
    for hour in range(hours):
        time = hour + 0.5
        observations.append((time, "HR", float(round(pulse + climb * hour + random.normal(0, 6)))))
        if hour % 4 == 0:
            observations.append((time, "Temp", round(random.normal(37, 0.5), 1)))
    observations.append((hours - 0.25, "Creatinine", round(random.uniform(0.6, 1.6), 1)))
    return observations


def write_ward(folder, name="ward", stays=60, first=0):
    """The paths of a long table and of its outcomes. Every third patient deteriorates."""
    numbers = range(first, first + stays)
    rows = [(f"s{n}", *each) for n in numbers for each in history(n % 3 == 0, n, 10 + n % 5)]
    outcomes = [(f"s{n}", "no" if n % 3 else "yes") for n in numbers]
    return (
        write_csv(folder / f"{name}.csv", [("id", "time", "field", "value"), *rows]),
        write_csv(folder / f"{name}-outcomes.csv", [("id", TARGET), *outcomes]),
    )


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path
