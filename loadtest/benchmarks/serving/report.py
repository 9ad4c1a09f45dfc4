"""The serving benchmark's tables and its plot."""

from collections.abc import Iterator, Mapping, Sequence

from labwatt.core import formats
from labwatt.energy.settings import EnergySettings
from labwatt.reports.plots import ACCENT, MUTED, plot

from ..tables import print_table
from . import parts
from .contestants import (
    BASELINE,
    EMBEDDED,
    KSERVE,
    MLSERVER,
    SPLIT,
    TRITONS,
    TUNED_KSERVE,
    TUNED_MLSERVER,
)
from .stage import Medians, Started

# What labwatt is compared with. Of several servers, the cheapest for the load counts.
_RIVALS = {
    "To Triton": TRITONS,
    "To KServe": (TUNED_KSERVE, KSERVE),
    "To the best peer": (*TRITONS, TUNED_KSERVE, TUNED_MLSERVER, KSERVE, MLSERVER),
    "To the baseline": (BASELINE,),
}
# Each pair is a load, and the load with the same specimens in a plainer form.
_FORMS = [
    (parts.NAMED, parts.PACKED_ROW),
    (parts.NAMED_32, parts.PACKED_ROW_32),
    (parts.FIELDS, parts.BULK_LEAN),
    (parts.FIELDS, parts.PACKED),
    (parts.PACKED + parts.PACKED_RESPONSE, parts.PACKED),
    (parts.GAPS, parts.COMPLETE),
    (parts.GAPS + parts.PACKED_RESPONSE, parts.COMPLETE + parts.PACKED_RESPONSE),
]


def print_costs(medians: Medians) -> None:
    """Prints what each load cost on each server."""
    rows = []
    for (load, server), each in medians.items():
        cpu, latency = map(formats.seconds, (each.cpu_seconds_per_specimen, each.latency_seconds))
        per_second = formats.count(each.specimens_per_second)
        rows.append([load, server, cpu, latency, per_second, f"{each.megabytes:,.0f}"])
    header = ["Load", "Server", "CPU per specimen", "Latency", "Specimens a second", "Memory, MB"]
    print_table(header, rows)


def print_starts(starts: Mapping[tuple[str, str], Started]) -> None:
    """Prints how long each server took to give its first answer, and its memory then."""
    rows = [
        [server, model, f"{each.seconds:.1f}", f"{each.megabytes:,.0f}"]
        for (model, server), each in starts.items()
    ]
    print_table(["Server", "Serving", "First answer, s", "Memory then, MB"], rows)


def print_ratios(medians: Medians) -> None:
    """Prints labwatt's CPU time as a share of each rival's, and of its own for plainer forms."""
    if rows := list(_rival_ratios(medians)):
        print_table(["Load", "Server", *_RIVALS], rows)
    rows = []
    for load, plainer in _FORMS:
        cost, plain_cost = (_least_cpu(medians, each, [EMBEDDED]) for each in (load, plainer))
        if cost and plain_cost:
            rows.append([load, plainer, f"{cost / plain_cost:.2f}"])
    if rows:
        print_table(["Load", "Compared with", "Ratio of CPU time"], rows)


def _rival_ratios(medians: Medians) -> Iterator[list[str]]:
    for (load, server), each in medians.items():
        rivals = [_least_cpu(medians, load, servers) for servers in _RIVALS.values()]
        if server in (EMBEDDED, SPLIT) and any(rivals):
            cost = each.cpu_seconds_per_specimen
            yield [load, server, *(f"{cost / rival:.2f}" if rival else "" for rival in rivals)]


def _least_cpu(medians: Medians, load: str, servers: Sequence[str]) -> float | None:
    """Returns the CPU time for a specimen on the cheapest of these servers, if any was measured."""
    measured = [medians[load, server] for server in servers if (load, server) in medians]
    return min((each.cpu_seconds_per_specimen for each in measured), default=None)


def headline_plot(medians: Medians) -> str:
    """Returns an SVG bar chart of each server's estimated energy for a specimen."""
    bars = {
        "MLServer, as installed": [MLSERVER],
        "KServe, as installed": [KSERVE],
        TUNED_MLSERVER: [TUNED_MLSERVER],
        TUNED_KSERVE: [TUNED_KSERVE],
        "Triton, tuned": list(TRITONS),
        "labwatt, split services": [SPLIT],
        EMBEDDED: [EMBEDDED],
    }
    joules = {}
    for label, servers in bars.items():
        if cpu_seconds := _least_cpu(medians, parts.STREAMS, servers):
            joules[label] = cpu_seconds * EnergySettings().joules_per_cpu_second
    colours = [ACCENT if "labwatt" in label else MUTED for label in joules]
    with plot(7.5, 3) as chart:
        axes = chart.axes
        drawn = axes.barh(list(joules), [1000 * each for each in joules.values()], color=colours)
        axes.bar_label(drawn, list(map(formats.joules, joules.values())), padding=4)
        axes.set_xlabel("mJ per specimen, estimated from CPU time; 32 calls in flight")
        axes.grid(False, axis="y")
        axes.margins(x=0.1)
        axes.invert_yaxis()
    # A page may be dark, and the plot's own background is clear.
    return str(chart.svg).replace("<svg", '<svg style="background:white;font-family:sans-serif"', 1)
