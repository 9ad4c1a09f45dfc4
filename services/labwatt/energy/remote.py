"""Learns the machine's usage from the metrics of its `labwatt meter`, with no privilege."""

import math
import ssl
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection

from prometheus_client.parser import text_string_to_metric_families

from labwatt.energy.charge import ESTIMATE
from labwatt.energy.host import Host
from labwatt.energy.meters.meter import MeterError
from labwatt.energy.node import Estimator, Tariff, Usage
from labwatt.energy.settings import EnergySettings

_ASK_EVERY_SECONDS = 1.4
_STALE_SECONDS = 10
_MAX_PAGE_BYTES = 2**20
_PREFIX = "labwatt_node_"


@dataclass(frozen=True)
class _Totals:
    tariff: Tariff
    # Idle joules, active joules and busy CPU seconds, since that process started.
    counters: tuple[float, float, float]


class RemoteNode:
    """A `Node` that asks a `labwatt meter`, and estimates while that does not answer."""

    def __init__(self, address: str, settings: EnergySettings, host: Host) -> None:
        self._address = address
        self._host = host
        self._tls_folder = settings.meter_tls
        self._tls: ssl.SSLContext | None = None
        self._estimator = Estimator(settings, host)
        self._last: _Totals | None = None
        self._asked_at = -math.inf
        self._advanced_at = host.now()

    @property
    def is_answering(self) -> bool:
        return self._last is not None and self._last.tariff.source != ESTIMATE

    def poll(self) -> Usage | None:
        if self._host.now() - self._asked_at < _ASK_EVERY_SECONDS:
            return None
        self._asked_at = self._host.now()
        try:
            return self._usage_until(self._ask())
        except MeterError as error:
            return self._estimator.usage(str(error))

    def close(self) -> None:
        pass

    def _usage_until(self, totals: _Totals) -> Usage | None:
        last, self._last = self._last, totals
        if last and totals.counters == last.counters:
            if self._asked_at - self._advanced_at < _STALE_SECONDS:
                return None
            raise MeterError(f"`labwatt meter` at {self._address} has stalled: restart it.")
        self._advanced_at = self._asked_at
        if totals.tariff.source == ESTIMATE:
            raise MeterError(totals.tariff.problem)
        self._estimator.skip_to_now()
        if last is None:
            return Usage(totals.tariff)
        steps = [now - then for now, then in zip(totals.counters, last.counters, strict=True)]
        has_restarted = min(steps) < 0
        return Usage(totals.tariff) if has_restarted else Usage(totals.tariff, *steps)

    def _ask(self) -> _Totals:
        try:
            with closing(self._connect()) as connection:
                connection.request("GET", "/metrics")
                return self._parse(connection.getresponse().read(_MAX_PAGE_BYTES).decode())
        except (OSError, HTTPException, KeyError, ValueError):
            self._last = None  # The time without an answer is estimated, and must not count twice.
            self._tls = None  # Its certificates may have been replaced, so they are loaded again.
            raise MeterError(
                f"No `labwatt meter` answers at {self._address}: "
                "start it, or correct --meter-address and --meter-tls."
            ) from None

    def _connect(self) -> HTTPConnection:
        if self._tls_folder is None:
            return HTTPConnection(self._address, timeout=1)
        if self._tls is None:
            self._tls = ssl.create_default_context(cafile=self._tls_folder / "ca.crt")
            self._tls.load_cert_chain(self._tls_folder / "tls.crt", self._tls_folder / "tls.key")
        return HTTPSConnection(self._address, timeout=1, context=self._tls)

    def _parse(self, page: str) -> _Totals:
        lines = "\n".join(line for line in page.splitlines() if line.startswith(_PREFIX))
        samples = {
            sample.name.removeprefix(_PREFIX): sample
            for family in text_string_to_metric_families(lines)
            for sample in family.samples
        }
        about = samples["info"].labels
        if about["node_id"] != self._host.node:
            raise MeterError(
                f"`labwatt meter` at {self._address} measures another machine: "
                "give --meter-address the one on this node."
            )
        price, idle_watts = samples["joules_per_cpu_second"].value, samples["idle_watts"].value
        idle, active, busy = (
            samples[f"{name}_total"].value
            for name in ("idle_joules", "active_joules", "busy_cpu_seconds")
        )
        tariff = Tariff(about["source"], price, idle_watts, about["problem"])
        return _Totals(tariff, (idle, active, busy))
