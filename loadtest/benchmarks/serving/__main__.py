"""Measures the CPU time of every way in to labwatt, beside Triton, KServe and MLServer.

    python -m loadtest.benchmarks.serving DATA WORK

DATA holds the public data sets. WORK keeps the peers' environments and the trained stores between
runs. It needs Linux, h2load, unshare and ip. KServe listens on every interface, so everything runs
in a network namespace that has only loopback.
"""

import argparse
import atexit
import os
import signal
import sys
import time
from pathlib import Path

from . import contestants, files, hl7, parts, report, rest
from .stage import Medians, Stage

PARTS = {
    "calls": parts.single_calls,
    "rest": rest.rest_calls,
    "named": parts.named_values,
    "bulk": parts.bulk,
    "histories": parts.histories,
    "images": parts.images,
    "hl7": hl7.hl7_messages,
    "files": files.files,
}
# A turn of the files is a whole command, which may take half a minute.
_MOST_FILE_ROUNDS = 3
_ISOLATED = "_LABWATT_BENCHMARK_ISOLATED"
_ENVIRONMENT = {_ISOLATED: "1", "ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


def parse_arguments() -> argparse.Namespace:
    """Returns the command line's folders and options."""
    parser = argparse.ArgumentParser(
        "serving", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--loads", default="", help="only loads that match this expression")
    parser.add_argument("--servers", default="", help="beside labwatt, only those that match this")
    parser.add_argument("--baseline", type=Path, help="another checkout of labwatt to compare with")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn in a round")
    parser.add_argument("--plot", type=Path, help="write the headline here, as SVG")
    return parser.parse_args()


def main() -> None:
    """Installs the peers if need be, and then runs again in a private network to measure."""
    arguments = parse_arguments()
    work, baseline = arguments.work.resolve(), arguments.baseline
    if baseline and not (baseline / "services/labwatt").is_dir():
        sys.exit(f"{baseline} is not a checkout of labwatt: give --baseline the root of one.")
    if not os.getenv(_ISOLATED):
        contestants.install(work, arguments.servers)
        isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        os.execvpe("unshare", [*isolated, *sys.orig_argv], os.environ | _ENVIRONMENT)

    # SIGTERM then stops the servers and removes their files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    choices = arguments.loads, arguments.servers
    stage = Stage(arguments.data, work, baseline, *choices, arguments.seconds)
    medians: Medians = {}
    # If a part fails, the ratios of those before it are still printed.
    atexit.register(report.print_ratios, medians)
    for name in arguments.parts:
        started = time.perf_counter()
        rounds = min(arguments.rounds, _MOST_FILE_ROUNDS) if name == "files" else arguments.rounds
        found = stage.compare(PARTS[name], rounds)
        report.print_costs(found)
        medians |= found
        if arguments.plot and name == "calls":
            arguments.plot.write_text(report.headline_plot(found), "utf-8")
        print(f"The part {name} took {time.perf_counter() - started:.0f} s.", file=sys.stderr)
    report.print_starts(stage.starts)


if __name__ == "__main__":
    main()
