"""Charges a process's requests for their energy, and keeps the process's energy counters."""

import logging
import math
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Self

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from labwatt.energy.charge import ESTIMATE, Charge
from labwatt.energy.host import Host
from labwatt.energy.meters.registry import meter_named
from labwatt.energy.node import Estimator, MeteredNode, Node, Tariff, Usage
from labwatt.energy.overhead import Overhead
from labwatt.energy.remote import RemoteNode
from labwatt.energy.sampler import MeterSampler
from labwatt.energy.settings import EnergySettings
from labwatt.energy.ticker import ticking
from labwatt_client.stubs import diagnostics_pb2 as pb

USES = ("requests", "idle", "other")

_log = logging.getLogger(__name__)


class _Times(NamedTuple):
    """The wall time, the process's CPU time and its time on an NPU, read together."""

    seconds: float
    cpu_seconds: float
    device_seconds: float

    def since(self, earlier: "_Times") -> "_Times":
        return _Times(*(now - then for now, then in zip(self, earlier, strict=True)))


def node_of(settings: EnergySettings, host: Host) -> Node:
    """Returns the source of the machine's usage: a `labwatt meter`, or a meter in this process."""
    if settings.meter_address:
        return RemoteNode(settings.meter_address, settings, host)
    return MeteredNode(
        MeterSampler(meter_named(*settings.meters[0], settings), host), settings, host
    )


class Accountant:
    """Prices the requests of one process. Inside a `with` block, a thread follows the meter."""

    def __init__(self, settings: EnergySettings, service: str, host: Host | None = None) -> None:
        self.service = service
        self.collector: Collector = _Collector(self)
        self._host = host = host or Host(settings.proc_stat)
        self._node = node_of(settings, host)
        self._overhead = Overhead(host)
        self._instance = uuid.uuid4().hex[:12]
        self._running = ExitStack()
        self._charging = threading.Lock()
        self._device_seconds = 0.0
        self._unbilled_jobs = 0
        # The tariff is replaced and never changed, so `charge` can read it without the lock.
        self.tariff = Estimator(settings, host).tariff("No meter has been read yet: wait a moment.")

        self._lock = threading.Lock()
        self._first_cpu_seconds = host.process_cpu_seconds()
        self._settled_at = _Times(host.now(), self._first_cpu_seconds, 0.0)
        self._settled_joules = {(ESTIMATE, use): 0.0 for use in USES}
        # This is work that the meter has not shown yet. A `labwatt meter` closes its windows at
        # other moments than this process reads them.
        self._unmetered_joules = 0.0
        self._reported = pb.EnergyStatus()

    def __enter__(self) -> Self:
        self._running.enter_context(ticking(self.tick, self._node.close))
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def charge(
        self, handler_cpu_seconds: float, model_cpu_seconds: float, device_seconds: float = 0.0
    ) -> Charge:
        """Returns the energy of one request. `handler_cpu_seconds` must not include the model's.

        Each request must be charged once, here or by `charge_each`. Any thread may do that.
        """
        return self.charge_each([1], handler_cpu_seconds, model_cpu_seconds, device_seconds)[0]

    def charge_each(
        self,
        sizes: Sequence[int],
        handler_cpu_seconds: float,
        model_cpu_seconds: float,
        device_seconds: float = 0.0,
        remote: Charge | None = None,
    ) -> list[Charge]:
        """Returns the energy of each of some requests that were answered together.

        They divide the work, and what another process charged for it, in proportion to their
        `sizes`. Each also bears one request's overhead. Requests of one size share one `Charge`.
        """
        claimed = handler_cpu_seconds + model_cpu_seconds
        with self._charging:
            overhead_seconds = self._overhead.share(claimed, len(sizes))
            self._device_seconds += device_seconds
        tariff = self.tariff
        price, total_size = tariff.joules_per_cpu_second, sum(sizes)
        by_size = {}
        for size in set(sizes):
            share = size / total_size
            cpu_seconds = share * claimed + overhead_seconds
            charge = Charge(
                (cpu_seconds + share * device_seconds) * price,
                share * (model_cpu_seconds + device_seconds) * price,
                cpu_seconds,
                tariff.source,
            )
            by_size[size] = charge + remote.part(share) if remote else charge
        return [by_size[size] for size in sizes]

    def charge_apart(self, cpu_seconds: float) -> Charge:
        """Returns the energy of work that is for no caller, and keeps it out of every receipt."""
        with self._charging:
            self._overhead.set_aside(cpu_seconds)
        tariff = self.tariff
        return Charge(cpu_seconds * tariff.joules_per_cpu_second, 0.0, cpu_seconds, tariff.source)

    @contextmanager
    def unbilled(self) -> Iterator[None]:
        """Keeps a job such as loading a model out of the receipts of the requests around it."""
        with self._lock:
            self._unbilled_jobs += 1
            self._overhead.ignore_until(math.inf)
        try:
            yield
        finally:
            with self._lock:
                self._unbilled_jobs -= 1
                if not self._unbilled_jobs:
                    self._overhead.ignore_until(self._host.now())

    def status(self) -> pb.EnergyStatus:
        """Returns the counters, extended to this moment at the last price.

        It never reads the meter, so a caller cannot use it to time a reading.
        """
        with self._lock:
            tariff, reported, now = self.tariff, self._reported, self._now()
            seconds, cpu_seconds, device_seconds = now.since(self._settled_at)
            by_use = dict.fromkeys(USES, 0.0)
            for (_, use), joules in self._settled_joules.items():
                by_use[use] += joules
            requests, idle, other = by_use["requests"], by_use["idle"], by_use["other"]
            unsettled = (cpu_seconds + device_seconds) * tariff.joules_per_cpu_second
            self._reported = pb.EnergyStatus(
                service=self.service,
                instance=self._instance,
                node=self._host.node,
                source=tariff.source,
                request_joules=max(
                    reported.request_joules, requests + self._unmetered_joules + unsettled
                ),
                idle_joules=max(reported.idle_joules, idle + seconds * tariff.idle_watts),
                other_joules=other,
                cpu_seconds=now.cpu_seconds - self._first_cpu_seconds,
                meter_problem=tariff.problem,
            )
            return self._reported

    def settled_joules(self) -> dict[tuple[str, str], float]:
        """Returns the joules by source and use. A meter's three uses add up to what it read."""
        with self._lock:
            return dict(self._settled_joules)

    def tick(self) -> None:
        """Polls the meter once, and updates the price and the counters if a window has closed."""
        if usage := self._node.poll():
            if usage.tariff.source != self.tariff.source:
                _log.info("Energy source: %s. %s", usage.tariff.source, usage.tariff.problem)
            with self._lock:
                self._settle(usage)
        self._overhead.exclude_background()

    def _now(self) -> _Times:
        return _Times(self._host.now(), self._host.process_cpu_seconds(), self._device_seconds)

    def _settle(self, usage: Usage) -> None:
        """Divides a window's energy among this process's requests, idle and other work."""
        now = self._now()
        _, cpu_seconds, device_seconds = now.since(self._settled_at)
        self._settled_at = now
        tariff = _shared_with_device(usage, device_seconds)
        self._unmetered_joules += (cpu_seconds + device_seconds) * tariff.joules_per_cpu_second
        # Requests cannot have used more than a meter read. An estimate sets no such limit, since it
        # leaves out the NPU.
        requests = self._unmetered_joules
        if tariff.source != ESTIMATE:
            requests = min(requests, usage.active_joules)
        self._unmetered_joules -= requests
        other = max(0.0, usage.active_joules - requests)
        for use, joules in zip(USES, (requests, usage.idle_joules, other), strict=True):
            key = tariff.source, use
            self._settled_joules[key] = self._settled_joules.get(key, 0.0) + joules
        self.tariff = tariff


def _shared_with_device(usage: Usage, device_seconds: float) -> Tariff:
    """Returns the price spread over CPU and NPU seconds, since a meter reads the work of both."""
    tariff, busy = usage.tariff, usage.busy_cpu_seconds
    if tariff.source == ESTIMATE or not device_seconds or not busy:
        return tariff
    price = tariff.joules_per_cpu_second * busy / (busy + device_seconds)
    return Tariff(tariff.source, price, tariff.idle_watts)


class _Collector(Collector):
    """Exports an accountant's counters to Prometheus."""

    def __init__(self, accountant: Accountant) -> None:
        self._accountant = accountant

    def collect(self) -> Iterator[Metric]:
        service, tariff = self._accountant.service, self._accountant.tariff
        joules = CounterMetricFamily(
            "labwatt_energy_joules",
            "This process's work above idle (requests), and its node's idle and other work.",
            labels=["service", "source", "use"],
        )
        for (source, use), value in self._accountant.settled_joules().items():
            joules.add_metric([service, source, use], value)
        yield joules
        for name, description, value in (
            ("joules_per_cpu_second", "What receipts charge.", tariff.joules_per_cpu_second),
            ("idle_watts", "The node's power at rest.", tariff.idle_watts),
            ("measured", "1 while receipts rest on a meter.", tariff.source != ESTIMATE),
        ):
            gauge = GaugeMetricFamily(f"labwatt_energy_{name}", description, labels=["service"])
            gauge.add_metric([service], float(value))
            yield gauge
