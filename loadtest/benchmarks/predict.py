"""Compares `labwatt predict` on a long file with a plain pandas and onnxruntime script.

    python -m loadtest.benchmarks.predict STORE TASK FILE [--rows 1000000]

FILE is a CSV file of plain numbers, whose rows are repeated to make the long one. Both sides run
the task's default model. The script checks nothing and keeps no audit log, while labwatt does
both. labwatt also scores a tenth of the rows, to show whether its memory grows with the file.
"""

import argparse
import csv
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.cli.tables import print_table

from .processes import LABWATT, Argument, measure

# It has one thread, because onnxruntime's idle threads spin and would add to its CPU time.
PLAIN_SCRIPT = """
import sys
import onnxruntime, pandas

file, graph, *fields = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(graph, options)
features = pandas.read_csv(file)[fields].to_numpy("float32")
probabilities = session.run(["probabilities"], {"features": features})[0]
pandas.DataFrame({"probability": probabilities[:, 1]}).to_csv(sys.stdout)
"""
TOLERANCE = 1e-6


def repeat_rows(file: Path, rows: int, copy: Path) -> None:
    """Writes the file's header, and then its rows over and over."""
    header, *lines = file.read_text().splitlines()
    with copy.open("w") as output:
        print(header, file=output)
        output.writelines(f"{line}\n" for line in islice(cycle(lines), rows))


def count_refused(ours: Path, plain: Path) -> int:
    """Returns how many rows labwatt refused, and exits if any other answer differs."""
    refused = 0
    with ours.open() as our_file, plain.open() as plain_file:
        for our, their in zip(csv.DictReader(our_file), csv.DictReader(plain_file), strict=True):
            if our["refusal"]:
                refused += 1
            elif abs(float(our["probability"]) - float(their["probability"])) > TOLERANCE:
                sys.exit(f"The answers for row {our['id']} differ.")
    return refused


def main() -> None:
    """Prints each side's CPU time and peak memory, and the ratio of the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("file", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()

    store, rows = Store(arguments.store), arguments.rows
    bundle = store.bundle(arguments.task, store.live(arguments.task).version)
    spec, model = bundle.manifest.spec, bundle.manifest.default_model
    if not isinstance(spec, TableSpec):
        sys.exit("Name a table task.")
    fields = [field.name for field in spec.inputs.fields]
    graph = bundle.folder / "graphs" / f"{model}.onnx"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        specimens, our_output, plain_output = (folder / n for n in ("in.csv", "ours", "plain"))
        predict: list[Argument] = [*LABWATT, "predict", specimens, "--task", arguments.task]
        predict += ["--models", arguments.store, "--audit-dir", folder / "audit"]
        repeat_rows(arguments.file, rows // 10, specimens)
        short = measure(predict, our_output)
        repeat_rows(arguments.file, rows, specimens)
        ours = measure(predict, our_output)
        script: list[Argument] = [sys.executable, "-c", PLAIN_SCRIPT, specimens, graph, *fields]
        plain = measure(script, plain_output)
        refused = count_refused(our_output, plain_output)

    runs = [("labwatt", rows // 10, short), ("labwatt", rows, ours), ("plain script", rows, plain)]
    print_table(
        ["", "rows", "CPU seconds", "peak MB"],
        [
            (who, f"{count:,}", f"{used.cpu_seconds:.1f}", f"{used.peak_megabytes:,.0f}")
            for who, count, used in runs
        ],
    )
    print(f"With {model}, labwatt refused {refused:,} rows, and all other answers agree.")
    print(f"labwatt took {ours.cpu_seconds / plain.cpu_seconds:.2f} of the script's CPU time.")


if __name__ == "__main__":
    main()
