"""The serving benchmark's figures, its ratios and its plot."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from labwatt.core import formats
from labwatt.reports.plots import ACCENT, FAINT, MUTED, plot

from .contestants import EMBEDDED, KSERVE, MLSERVER, NOTHING, SPLIT, TUNED_PEERS
from .tables import print_table

ONE, ONE_32 = "Open Inference, 1 in flight", "Open Inference, 32 in flight"
NAMED, NAMED_32 = "15 named values, 1 in flight", "15 named values, 32 in flight"
STREAM, BATCH = "pipelined stream", "256 a call"


class Measured(NamedTuple):
    """What one workload cost on one server."""

    cpu_seconds_per_specimen: float
    latency_seconds: float
    specimens_per_second: float


# The median over the rounds, by workload and server.
Medians = Mapping[tuple[str, str], Measured]


def print_figures(
    medians: Medians,
    joules_per_cpu_second: float,
    megabytes: Mapping[str, float],
    start_seconds: Mapping[str, float],
) -> None:
    """Prints the cost of each workload, each server's memory and start-up, and labwatt's ratios."""
    order = [ONE, ONE_32, NAMED, NAMED_32, STREAM, BATCH]
    rows = [
        [
            load,
            server,
            formats.seconds(each.cpu_seconds_per_specimen),
            formats.joules(each.cpu_seconds_per_specimen * joules_per_cpu_second),
            formats.seconds(each.latency_seconds),
            formats.count(each.specimens_per_second),
        ]
        for load in order
        for server in megabytes
        if (each := medians.get((load, server)))
    ]
    print_table(["workload", "server", "CPU", "estimate", "call", "specimens/s"], rows)
    rows = [[name, f"{size:.0f}", f"{start_seconds[name]:.2f}"] for name, size in megabytes.items()]
    print_table(["server", "MB after the run", "seconds to the first answer"], rows)
    rows = [[name, f"{ratio:.3g}"] for name, ratio in _ratios(medians)]
    print_table(["labwatt's CPU per specimen", "ratio"], rows)


def _ratios(medians: Medians) -> Iterator[tuple[str, float]]:
    def cpu(load: str, *servers: str) -> float:
        return min(medians[load, server].cpu_seconds_per_specimen for server in servers)

    for load in ONE, ONE_32:
        yield f"{load}: to the best peer", cpu(load, EMBEDDED) / cpu(load, *TUNED_PEERS)
        yield f"{load}: to MLServer as installed", cpu(load, EMBEDDED) / cpu(load, MLSERVER)
    for load in NAMED, NAMED_32:
        yield f"{load}: to doing nothing", cpu(load, EMBEDDED) / cpu(load, NOTHING)
    yield "split, 32 in flight: to the best peer", cpu(ONE_32, SPLIT) / cpu(ONE_32, *TUNED_PEERS)
    for load in STREAM, BATCH:
        for call in ONE, ONE_32:
            ratio = cpu(load, EMBEDDED) / cpu(call, *TUNED_PEERS)
            yield f"{load}: to the best peer's {call}", ratio


def headline_plot(medians: Medians, joules_per_cpu_second: float) -> str:
    """Returns an SVG bar chart of each server's estimated energy for a specimen."""
    bars = {
        "MLServer, as installed": (ONE_32, MLSERVER),
        "KServe, as installed": (ONE_32, KSERVE),
        **{name: (ONE_32, name) for name in reversed(TUNED_PEERS)},
        "labwatt, split services": (ONE_32, SPLIT),
        "labwatt": (ONE_32, EMBEDDED),
        "gRPC that does nothing": (ONE_32, NOTHING),
        "labwatt, streamed": (STREAM, EMBEDDED),
    }
    joules = [
        medians[key].cpu_seconds_per_specimen * joules_per_cpu_second for key in bars.values()
    ]
    colours = [ACCENT if "labwatt" in n else FAINT if "nothing" in n else MUTED for n in bars]
    with plot(7.5, 3) as chart:
        axes = chart.axes
        drawn = axes.barh(list(bars), [1000 * each for each in joules], color=colours)
        axes.bar_label(drawn, list(map(formats.joules, joules)), padding=4)
        axes.set_xlabel("mJ per specimen, estimated from CPU time; one specimen a message")
        axes.grid(False, axis="y")
        axes.margins(x=0.1)
        axes.invert_yaxis()
    # A page may be dark, and the plot's own background is clear.
    return str(chart.svg).replace("<svg", '<svg style="background:white;font-family:sans-serif"', 1)
