"""Measures `labwatt review` on a year's audit log.

    python -m loadtest.benchmarks.review STORE TASK [--answers 1000000] [--per-line 1 256]

TASK has two classes. The log is invented, but chained and sealed as a gateway's is, with a file for
each day. Every specimen has an id of its own and an outcome, which is the most that a review can
have to hold. The result is checked against a count that is made as the log is written.
"""

import argparse
import json
import secrets
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import orjson

from labwatt.bundle.bundle import Bundle
from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.cli.tables import print_table
from labwatt.core.arrays import Flags, Floats
from labwatt.gateway.audit import chain
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.settings import CHAINED_SUFFIX, FORMAT_VERSION

from .processes import LABWATT, Argument, measure

DAYS = 365
FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
CUTOFF = 0.5


def write_log(
    folder: Path, bundle: Bundle, classes: tuple[str, ...], scores: Floats, per_line: int
) -> None:
    """Writes an answer for each score, spread over the year."""
    folder.mkdir()
    (folder / "digest.key").write_text(secrets.token_hex(32))
    key = DigestKey(folder / "digest.key")
    for day, numbers in enumerate(np.array_split(np.arange(len(scores)), DAYS)):
        entries = []
        for first in range(0, len(numbers), per_line):
            specimens = []
            for number in numbers[first : first + per_line].tolist():
                score = float(scores[number])
                answer = {"label": classes[score >= CUTOFF], "score": score, "digest": "0" * 32}
                specimens.append({"id": accession(number), **answer})
            entry = {
                "format_version": FORMAT_VERSION,
                "time": FIRST_DAY + timedelta(day + first / len(numbers)),
                "caller": "lis",
                "request_id": f"{day:012x}-{first}",
                "task": bundle.task,
                "version": bundle.version,
                "purpose": "care",
                "bundle_sha256": bundle.id.sha256,
                "model": bundle.manifest.default_model,
                "route": "default",
                "cutoff": CUTOFF,
                "joules": 1 / 3000,
                "energy_source": "estimate",
                "key_id": key.id,
                "specimens": specimens,
            }
            entries.append(orjson.dumps(entry))
        lines, _ = chain.chained_lines(entries, chain.START, key)
        (folder / f"audit-{day:03}{CHAINED_SUFFIX}").write_bytes(lines)


def write_outcomes(path: Path, classes: tuple[str, ...], is_positive: Flags) -> None:
    """Writes every specimen's outcome, in another order than the log's."""
    with path.open("w") as file:
        print("Accession,Outcome", file=file)
        for number in np.random.default_rng(1).permutation(len(is_positive)).tolist():
            print(f"{accession(number)},{classes[int(is_positive[number])]}", file=file)


def accession(number: int) -> str:
    """Returns the id of the year's nth specimen."""
    return f"26-U{number:07}"


def main() -> None:
    """Prints the CPU time and peak memory of a review, for each size of call."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("task")
    parser.add_argument("--answers", type=int, default=1_000_000)
    parser.add_argument("--per-line", type=int, nargs="+", default=[1, 256])
    arguments = parser.parse_args()

    store = Store(arguments.store)
    bundle = store.bundle(arguments.task, store.live(arguments.task).version)
    spec = bundle.manifest.spec
    if not isinstance(spec, TableSpec) or len(spec.target.classes) != 2:
        sys.exit("Name a table task of two classes.")
    # The answers are so good that no bundle's figures make the review exit with an alarm.
    random = np.random.default_rng(0)
    scores = random.beta(0.02, 0.04, arguments.answers)
    is_positive = random.random(len(scores)) < scores

    rows = []
    for per_line in arguments.per_line:
        with tempfile.TemporaryDirectory() as name:
            log, outcomes, output, page = (Path(name, n) for n in ("log", "csv", "out", "a.html"))
            write_log(log, bundle, spec.target.classes, scores, per_line)
            write_outcomes(outcomes, spec.target.classes, is_positive)
            command: list[Argument] = [*LABWATT, "review", outcomes, "--target", "Outcome"]
            command += ["--task", bundle.task, "--models", store.root, "--audit-dir", log]
            used = measure([*command, "--page", page, "--json"], output)
            found = json.loads(output.read_text())
            log_megabytes = sum(path.stat().st_size for path in log.iterdir()) / 1e6
        counted = len(scores), (scores[is_positive] >= CUTOFF).mean()
        if (found["matched"], found["figures"]["sensitivity"]["value"]) != counted:
            sys.exit("The review differs from the count.")
        sizes = f"{len(scores):,}", str(per_line), f"{log_megabytes:,.0f}"
        rows.append([*sizes, f"{used.cpu_seconds:.1f}", f"{used.peak_megabytes:,.0f}"])
    print_table(["answers", "per line", "log MB", "CPU seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
