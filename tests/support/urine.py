"""The demo's synthetic urinalysis, trained by the real command."""

import csv
import io

from labwatt.cli.demo.tables import write_urinalysis
from tests.support.servers import labwatt

TASK = "urine"


def write(path, count=1600, seed=0):
    write_urinalysis(path, count, seed)
    return path


def train_arguments(file, store, *options):
    return "train", file, "--target=Culture", f"--task={TASK}", "--out", store, "--quick", *options


def train(file, store, *options):
    return labwatt(*train_arguments(file, store, *options))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def rewrite(path, change):
    """Replaces each row of a CSV file by `change(number, row)`."""
    rows = [change(n, row) for n, row in enumerate(rows_of(path.read_text()))]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path
