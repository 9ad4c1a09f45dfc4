"""The energy metrics of all the processes of `serve --split`, whose only port is the gateway's."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from prometheus_client.core import Metric
from prometheus_client.parser import text_string_to_metric_families

from labwatt.energy.accountant import Accountant
from labwatt.energy.charge import ESTIMATE
from labwatt_client.stubs import diagnostics_pb2 as pb

# A process that hangs must not cost the scrape, which is what shows that it hangs.
_WAIT_SECONDS = 2


class SplitEnergy:
    """Exports the gateway's energy with its backends'. It must be made on the event loop."""

    def __init__(
        self,
        accountant: Accountant,
        probe_backends: Callable[[], Coroutine[None, None, list[pb.EnergyStatus]]],
    ) -> None:
        self._accountant = accountant
        self._probe_backends = probe_backends
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._last_statuses: dict[str, pb.EnergyStatus] = {}
        # The keys are a backend and a source. The totals outlast a backend's restart.
        self._backend_joules: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._other_joules_by_source: defaultdict[str, float] = defaultdict(float)

    def collect(self) -> Iterator[Metric]:
        """Yields the accountant's metrics, with each backend's series added."""
        with self._lock:
            # The gateway is read first, so the backends have reported all their work that it saw.
            families = {family.name: family for family in self._accountant.collector.collect()}
            self._read_backends()
            joules, measured = (
                families["labwatt_energy_joules"],
                families["labwatt_energy_measured"],
            )
            self._take_backends_out_of_other(joules)
            for (service, source), value in self._backend_joules.items():
                labels = {"service": service, "source": source, "use": "requests"}
                joules.add_sample(f"{joules.name}_total", labels, value)
            for service, status in self._last_statuses.items():
                measured.add_sample(measured.name, {"service": service}, status.source != ESTIMATE)
        yield from families.values()

    def _read_backends(self) -> None:
        probe = asyncio.run_coroutine_threadsafe(self._probe_backends(), self._loop)
        with suppress(TimeoutError):
            for status in probe.result(_WAIT_SECONDS):
                last = self._last_statuses.get(status.service)
                earlier = last.request_joules if last and last.instance == status.instance else 0
                self._backend_joules[status.service, status.source] += (
                    status.request_joules - earlier
                )
                self._last_statuses[status.service] = status

    def _take_backends_out_of_other(self, joules: Metric) -> None:
        """Lowers the machine's `other` work, which to the gateway includes its backends'."""
        for index, sample in enumerate(joules.samples):
            if sample.labels["use"] != "other":
                continue
            source, rest = sample.labels["source"], sample.value
            for (_, backend_source), value in self._backend_joules.items():
                if backend_source == source:
                    rest -= value
            # The backends are read a little ahead of the meter, and a counter must not go down.
            rest = max(rest, self._other_joules_by_source[source])
            self._other_joules_by_source[source] = rest
            joules.samples[index] = sample._replace(value=rest)


class MeterRelay:
    """Exports the metrics of the `labwatt meter` that `serve --split` started at an address."""

    def __init__(self, address: str) -> None:
        self._address = address

    def collect(self) -> Iterator[Metric]:
        """Yields the meter's and the node's metrics, or nothing while the meter is away."""
        try:
            with closing(HTTPConnection(self._address, timeout=_WAIT_SECONDS)) as connection:
                connection.request("GET", "/metrics")
                page = connection.getresponse().read().decode()
        except (OSError, HTTPException):
            return
        for family in text_string_to_metric_families(page):
            if family.name.startswith(("labwatt_meter_", "labwatt_node_")):
                yield family
