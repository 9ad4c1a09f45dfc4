"""How much of a wide table's test file the guard refuses, as it is and packed wrongly.

    python -m loadtest.benchmarks.guard STORE TASK TEST_FILE [OTHER_FILE ...]

The other files hold specimens that the task is not for, such as other organisms' spectra.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.files.matrix import open_matrix
from labwatt.files.options import FileOptions
from labwatt.lab.guard.table import TableGuard
from labwatt.lab.schema import Schema

from .tables import print_table

SHUFFLES = 100


def read_features(path: Path, schema: Schema) -> NDArray[np.float32]:
    """Returns a file's specimens as a packed matrix."""
    reader = open_matrix(path, FileOptions(), schema)
    return np.vstack([reader.read(block).features for block in reader.file.blocks()])


def refused_shares(schema: Schema, test_file: Path, others: list[Path]) -> dict[str, float]:
    """Returns the share of specimens that the guard refuses, by a description of what was sent."""
    guard, random = TableGuard(schema), np.random.default_rng(0)

    def refused(features: NDArray[np.float32]) -> float:
        return len(guard.check(np.ascontiguousarray(features)).refusals) / len(features)

    test = read_features(test_file, schema)
    names = [field.name for field in schema.fields]
    shuffled = [refused(test[:, random.permutation(len(names))]) for _ in range(SHUFFLES)]
    return {
        "the test file": refused(test),
        "shuffled columns, the worst order": min(shuffled),
        "columns sorted as text": refused(test[:, np.argsort(names)]),
        "columns reversed": refused(test[:, ::-1]),
        "column-major": refused(test.T.reshape(test.shape)),
        "off by one column": refused(np.roll(test, 1, axis=1)),
    } | {path.name: refused(read_features(path, schema)) for path in others}


def main() -> None:
    """Prints the shares for the live version of a task."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("test_file", type=Path)
    parser.add_argument("others", type=Path, nargs="*")
    arguments = parser.parse_args()
    store = Store(arguments.store)
    spec = store.bundle(arguments.task, store.live(arguments.task).version).manifest.spec
    assert isinstance(spec, TableSpec), "the task must be a table task"
    shares = refused_shares(spec.inputs, arguments.test_file, arguments.others)
    print_table(["Sent", "Refused"], ([name, f"{share:.1%}"] for name, share in shares.items()))


if __name__ == "__main__":
    main()
