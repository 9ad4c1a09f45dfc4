"""What routing is worth, for a mixed stream of tables and images from callers with unlike needs.

    python -m loadtest.benchmarks.routing STORE TABLE_TASK FILE IMAGE_TASK IMAGE_FOLDER

For each task, half the calls set no constraint, a quarter ask for the median of the routable
models' lower bounds, and a quarter for the highest. The routed server reads a simulated RAPL meter.
The fixed choices run on a server with no meter, so metering is charged to routing alone.
"""

import argparse
import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median, median_low

from labwatt.core import formats
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt_client import Client, pb
from labwatt_loadtest.senders import LoadRequest

from .powercap import Powercap
from .processes import Service, service
from .tables import print_table

ROUNDS = 7
IMAGES, SPECIMENS = 8, 4096
ROUTED, FIXED, BEST = "routed", "best fixed choice", "most accurate"


def strategies(task: pb.Task) -> dict[str, list[pb.Constraints]]:
    """Returns, for each way of choosing a model, the constraints that the calls take in turn."""
    figure = task.ranking_figure
    models = [model for model in task.models if model.meets_floor]
    bounds = [math.floor(1000 * model.figures[figure].low) / 1000 for model in models]
    floors = [pb.Constraints(), pb.Constraints()]
    for constraints, bound in zip(floors, (median_low(bounds), max(bounds)), strict=True):
        setattr(constraints, f"min_{figure}", bound)
    for_everyone = [model for model in models if model.figures[figure].low >= max(bounds)]
    cheapest = min(for_everyone, key=lambda model: model.joules_per_specimen)
    best = max(models, key=lambda model: model.figures[figure].value)
    print(f"{task.name}: the {FIXED} is {cheapest.name}, and the {BEST} {best.name}")
    return {
        ROUTED: [pb.Constraints(), pb.Constraints(), *floors],
        FIXED: [pb.Constraints(model=cheapest.name)],
        BEST: [pb.Constraints(model=best.name)],
    }


def cpu_seconds(
    server: Service, requests: Sequence[LoadRequest], constraints: Sequence[pb.Constraints]
) -> float:
    """Sends the requests with the constraints in turn, and returns the server's CPU time."""
    with Client(server.address) as client:
        client.status()
        before = server.cpu_seconds()
        for request, wanted in zip(requests, cycle(constraints)):
            request.constraints.CopyFrom(wanted)
            if isinstance(request, pb.DetectRequest):
                client.detect(request)
            else:
                client.predict(request)
        return server.cpu_seconds() - before


def main() -> None:
    """Measures each load under each strategy, and prints the medians."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("store", "table_task", "file", "image_task", "images"):
        parser.add_argument(name, type=str if name.endswith("task") else Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        serve = "serve", arguments.store, "--port=0", f"--audit-dir={scratch}/audit"
        powercap = Powercap(Path(scratch))
        with (
            powercap.following(None),
            service(*serve, *powercap.options) as metered,
            service(*serve, "--meter=none") as plain,
            Client(plain.address) as client,
        ):
            table, image = client.task(arguments.table_task), client.task(arguments.image_task)
            by_task = {task.name: strategies(task) for task in (table, image)}
            parts = {}
            for name, task, path, batch, count in (
                ("images", image, arguments.images, 1, IMAGES),
                ("one a call", table, arguments.file, 1, SPECIMENS),
                ("256 a call", table, arguments.file, 256, SPECIMENS // 256),
            ):
                requests = replayed(path, task, FileOptions(), batch, packed=task is table)
                whole = requests[:-1] if batch > 1 else requests
                parts[name] = task.name, list(islice(cycle(whole), count))
            spent = defaultdict(list)
            for _ in range(ROUNDS):
                for name, (task_name, requests) in parts.items():
                    for strategy, constraints in by_task[task_name].items():
                        server = metered if strategy == ROUTED else plain
                        spent[name, strategy].append(cpu_seconds(server, requests, constraints))

    price, rows = EnergySettings().joules_per_cpu_second, []
    for mix in *([name] for name in parts), ["images", "one a call"], ["images", "256 a call"]:
        joules = [
            price * sum(median(spent[name, s]) for name in mix) for s in (ROUTED, FIXED, BEST)
        ]
        ratios = (f"{joules[0] / other:.2f}" for other in joules[1:])
        rows.append([" + ".join(mix), *map(formats.joules, joules), *ratios])
    print(f"Estimated joules for {IMAGES} images and {SPECIMENS:,} specimens")
    print_table(["", ROUTED, FIXED, BEST, f"to {FIXED}", f"to {BEST}"], rows)


if __name__ == "__main__":
    main()
