"""Measures what a CPU second of some given work costs on this machine, for models' profiles."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from labwatt.energy.accountant import node_of
from labwatt.energy.charge import ESTIMATE
from labwatt.energy.host import Host
from labwatt.energy.node import Node, Tariff
from labwatt.energy.settings import EnergySettings
from labwatt.energy.ticker import TICK_SECONDS

_MAX_CALIBRATION_SECONDS = 10


@dataclass(frozen=True)
class Prices:
    """The price of a CPU second for each piece of work, and the source of those prices."""

    source: str
    # These are above idle, and in the order of the pieces of work.
    joules_per_cpu_second: list[float]
    # For an estimate, this says why no meter was used and how to fix that.
    problem: str = ""


def price_work(
    settings: EnergySettings, works: Sequence[Callable[[], object]], host: Host | None = None
) -> Prices:
    """Prices each piece of work by repeating it for a few seconds. Without a meter, none is run.

    The prices are all measured or all estimated, so that they can be compared.
    """
    host = host or Host(settings.proc_stat)
    node = node_of(settings, host)
    try:
        tariff = _calibrate(node, host)
        prices = []
        for work in works:
            if tariff.source != ESTIMATE:
                _next_tariff(node, host, work)  # This window began before the work did.
                tariff = _next_tariff(node, host, work)
                prices.append(tariff.joules_per_cpu_second)
    finally:
        node.close()
    if tariff.source == ESTIMATE:
        return Prices(ESTIMATE, [settings.joules_per_cpu_second] * len(works), tariff.problem)
    return Prices(tariff.source, prices)


def _calibrate(node: Node, host: Host) -> Tariff:
    """Waits for the meter's first price, and returns an estimate if none comes in time."""
    deadline = host.now() + _MAX_CALIBRATION_SECONDS
    while True:
        usage = node.poll()
        is_worth_waiting = node.is_answering and host.now() < deadline
        if usage and (usage.tariff.source != ESTIMATE or not is_worth_waiting):
            return usage.tariff
        time.sleep(TICK_SECONDS)


def _next_tariff(node: Node, host: Host, work: Callable[[], object]) -> Tariff:
    """Repeats the work until a window closes, and returns that window's price."""
    while True:
        deadline = host.now() + TICK_SECONDS
        while host.now() < deadline:
            work()
        if usage := node.poll():
            return usage.tariff
