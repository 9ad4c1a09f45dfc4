"""What a CPU second of some given work costs on this machine, for profiles."""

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
    source: str
    # Above idle, for each piece of work in turn.
    joules_per_cpu_second: list[float]
    # Why the source is an estimate, and the fix.
    problem: str = ""


def price_work(
    settings: EnergySettings, works: Sequence[Callable[[], object]], host: Host | None = None
) -> Prices:
    """With a meter, repeats each piece of work for a few seconds. Without one, runs none.

    The prices are all measured or all estimated, so that they can be compared.
    """
    host = host or Host(settings.proc_stat)
    node = node_of(settings, host)
    try:
        tariff = _calibrate(node, host)
        prices = []
        for work in works:
            if tariff.source != ESTIMATE:
                _next_tariff(node, host, work)  # this window began before the work did
                tariff = _next_tariff(node, host, work)
                prices.append(tariff.joules_per_cpu_second)
    finally:
        node.close()
    if tariff.source == ESTIMATE:
        return Prices(ESTIMATE, [settings.joules_per_cpu_second] * len(works), tariff.problem)
    return Prices(tariff.source, prices)


def _calibrate(node: Node, host: Host) -> Tariff:
    deadline = host.now() + _MAX_CALIBRATION_SECONDS
    while True:
        usage = node.poll()
        is_worth_waiting = node.is_answering and host.now() < deadline
        if usage and (usage.tariff.source != ESTIMATE or not is_worth_waiting):
            return usage.tariff
        time.sleep(TICK_SECONDS)


def _next_tariff(node: Node, host: Host, work: Callable[[], object]) -> Tariff:
    while True:
        deadline = host.now() + TICK_SECONDS
        while host.now() < deadline:
            work()
        if usage := node.poll():
            return usage.tariff
