"""Reads a node's meters for `labwatt meter`, and offers their totals as metrics."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Self

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from labwatt.energy.host import Host
from labwatt.energy.meters.registry import meter_named
from labwatt.energy.node import Estimator, MeteredNode, Usage, rounded_for_export
from labwatt.energy.sampler import MeterSampler
from labwatt.energy.settings import EnergySettings
from labwatt.energy.ticker import ticking

_log = logging.getLogger(__name__)


class Exporter(Collector):
    """A Prometheus collector that reads the meters in threads while inside a `with` block.

    A scrape sees the last closed window and never causes a reading, so it cannot time one.
    """

    def __init__(self, settings: EnergySettings, host: Host | None = None) -> None:
        self._host = host = host or Host(settings.proc_stat)
        self._samplers = [
            MeterSampler(meter_named(*meter, settings), host) for meter in settings.meters
        ]
        self._node = MeteredNode(self._samplers[0], settings, host)
        # This is the usage since the start. It is replaced and never changed, so that a scrape sees
        # one moment.
        self._total = Usage(Estimator(settings, host).tariff(self._samplers[0].problem))
        self._running = ExitStack()

    def __enter__(self) -> Self:
        # Each meter has its own thread, so that a silent one delays no other.
        self._running.enter_context(ticking(self.tick, self._node.close))
        for sampler in self._samplers[1:]:
            self._running.enter_context(ticking(sampler.sample, sampler.meter.close))
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def tick(self) -> None:
        """Polls the meter that requests are charged by, and adds any new usage to the total."""
        if usage := self._node.poll():
            total, tariff = self._total, usage.tariff
            if tariff.problem != total.tariff.problem:
                _log.info("Energy source: %s. %s", tariff.source, tariff.problem)
            self._total = Usage(
                tariff,
                total.idle_joules + usage.idle_joules,
                total.active_joules + usage.active_joules,
                total.busy_cpu_seconds + usage.busy_cpu_seconds,
            )

    def collect(self) -> Iterator[Metric]:
        """Yields the metrics of each meter, and then those of the node."""
        yield from self._meter_metrics()
        yield from self._node_metrics()

    def _meter_metrics(self) -> Iterator[Metric]:
        by_meter = ["source", "device"]
        by_zone = [*by_meter, "zone", "counted"]
        up = GaugeMetricFamily("labwatt_meter_up", "1 while it is being read.", labels=by_meter)
        outages = CounterMetricFamily("labwatt_meter_outages", "Times it failed.", labels=by_meter)
        watts = GaugeMetricFamily("labwatt_meter_watts", "In the last window.", labels=by_zone)
        joules = CounterMetricFamily(
            "labwatt_meter_joules", "Zones overlap: add only the counted ones.", labels=by_zone
        )
        for sampler in self._samplers:
            source, device, is_up = sampler.meter.source, sampler.meter.device, not sampler.problem
            up.add_metric([source, device], is_up)
            outages.add_metric([source, device], sampler.outages)
            for zone, total in sampler.zones.items():
                counted = total.counted and sampler is self._samplers[0]
                labels = [source, device, zone, str(counted).lower()]
                joules.add_metric(labels, rounded_for_export(total.joules, source))
                # An absent series is better than a false zero or a stale figure.
                if is_up and total.watts is not None:
                    watts.add_metric(labels, rounded_for_export(total.watts, source))
        yield from (up, outages, watts, joules)

    def _node_metrics(self) -> Iterator[Metric]:
        """Yields the metrics from which `RemoteNode` learns this node's usage."""
        total, tariff = self._total, self._total.tariff
        about = {"node_id": self._host.node, "source": tariff.source, "problem": tariff.problem}
        yield InfoMetricFamily("labwatt_node", "Where the node's figures come from.", about)
        for name, description, value in (
            ("idle_joules", "What the node would have used at rest.", total.idle_joules),
            ("active_joules", "What it used above that.", total.active_joules),
            ("busy_cpu_seconds", "The work behind the active joules.", total.busy_cpu_seconds),
        ):
            yield CounterMetricFamily(f"labwatt_node_{name}", description, value)
        for name, description, value in (
            ("idle_watts", "The node's power at rest.", tariff.idle_watts),
            ("joules_per_cpu_second", "Above idle, lately.", tariff.joules_per_cpu_second),
        ):
            yield GaugeMetricFamily(f"labwatt_node_{name}", description, value)
