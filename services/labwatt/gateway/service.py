"""The gateway service: the pipeline behind its public APIs."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from prometheus_client.registry import Collector

from labwatt.core.background import repeating
from labwatt.core.errors import InputError
from labwatt.gateway.api.diagnostics import DiagnosticsApi
from labwatt.gateway.api.diagnostics_json import diagnostics_routes
from labwatt.gateway.api.open_inference.api import OpenInferenceApi
from labwatt.gateway.api.open_inference.rest import OpenInferenceRest
from labwatt.gateway.api.openapi import openapi_route
from labwatt.gateway.drift.gauges import DriftGauges
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.power.settings import PowerSettings
from labwatt.gateway.processes.energy import MeterRelay, SplitEnergy
from labwatt.gateway.settings import GatewaySettings
from labwatt.gateway.shadow.settings import ShadowSettings
from labwatt.gateway.site_mapping import SiteMapping
from labwatt.gateway.state import GatewayState
from labwatt.gateway.traces import CallTraces
from labwatt.service.lifecycle import SUPERVISED, SUPERVISED_METER
from labwatt.service.rpc.server import Server
from labwatt.service.tracing.environment import open_tracer
from labwatt.service.upkeep import DiskGauges

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 32 * 2**20
_PROBE_SECONDS = 5


class GatewayService:
    """Serves every API, over gRPC and HTTP. A new API is a module in `gateway/api`, listed here."""

    def __init__(
        self,
        pipeline: Pipeline,
        settings: GatewaySettings,
        shadows: ShadowSettings,
        power: PowerSettings,
        backend_certificates: Sequence[Path | None] = (),
    ) -> None:
        self._backend_certificates = backend_certificates
        self._pipeline = pipeline
        self._catalog = pipeline.catalog
        self._poll_seconds = settings.poll_seconds
        self._has_metrics_port = settings.metrics_port is not None
        self._shadow_settings = shadows
        self._power_settings = power
        # Calls that wait for energy must leave room for those that do not.
        self._max_waiting_bytes = settings.in_flight_mib * 2**20 // 4
        pipeline.slow_calls.threshold_seconds = settings.slow_call_seconds
        if settings.mapping and settings.http_port is None:
            raise InputError("--mapping is for FHIR, which is served over HTTP: add --http-port.")
        self._mapping = SiteMapping(settings.mapping)
        self._server = Server(settings, MAX_REQUEST_BYTES)
        self._state = state = GatewayState(pipeline, lambda: self._server.draining, self._mapping)
        diagnostics = DiagnosticsApi(pipeline, state)
        open_inference = OpenInferenceApi(pipeline, state)
        for api in (diagnostics, open_inference):
            self._server.add(api.SERVICE, api.methods())
        if settings.http_port is not None:
            from labwatt.gateway.api.fhir.api import FhirApi

            has_budget = power.watts is not None
            routes = [
                *diagnostics_routes(diagnostics),
                openapi_route(),
                *OpenInferenceRest(open_inference).routes(),
                *FhirApi(self._catalog, diagnostics, self._mapping, has_budget).routes(),
            ]
            self._server.add_http(settings.http_port, routes)

    async def serve(self, stop: asyncio.Event) -> None:
        """Loads the store, and serves it and its later promotions until `stop` is set."""
        await self._catalog.refresh()
        await self._state.probe_backends()
        collectors = self._collectors()
        shadows = self._pipeline.shadows
        async with (
            self._power_budget(collectors),
            repeating(self._catalog.refresh, self._poll_seconds, name="catalog"),
            repeating(self._mapping.refresh, self._poll_seconds, name="mapping"),
            repeating(self._state.probe_backends, _PROBE_SECONDS, name="probes"),
            shadows.following(self._catalog, self._shadow_settings, self._poll_seconds),
        ):
            with open_tracer("gateway") as tracer:
                self._pipeline.traces = CallTraces(tracer) if tracer else None
                await self._server.serve(
                    stop, self._state.ready, collectors, self._backend_certificates
                )
        log.info("Stopped")

    def _collectors(self) -> list[Collector]:
        pipeline = self._pipeline
        collectors: list[Collector] = [pipeline.metrics, pipeline.shadows, self._state]
        if self._has_metrics_port:
            # A server that nobody scrapes is spared psutil's memory.
            from labwatt.gateway.processes.usage import ProcessUsage

            collectors.append(ProcessUsage())
        if os.getenv(SUPERVISED):
            collectors.append(SplitEnergy(pipeline.accountant, self._state.probe_backends))
        else:
            collectors.append(pipeline.accountant.collector)
        if meter_address := os.getenv(SUPERVISED_METER):
            collectors.append(MeterRelay(meter_address))
        if pipeline.audit:
            folder = pipeline.audit.drift.audit_folder
            collectors += [DriftGauges(folder, self._catalog.live), DiskGauges("audit", folder)]
        return collectors

    @asynccontextmanager
    async def _power_budget(self, collectors: list[Collector]) -> AsyncIterator[None]:
        """Holds the pipeline to any budget while the block lasts, and adds its metrics."""
        watts, window = self._power_settings.watts, self._power_settings.power_window_seconds
        if watts is None:
            yield
            return
        from labwatt.gateway.power.budget import PowerBudget
        from labwatt.gateway.power.spending import Spending

        pipeline = self._pipeline
        spending = Spending(pipeline.accountant, window)
        pipeline.budget = budget = PowerBudget(watts, window, spending, self._max_waiting_bytes)
        pipeline.shadows.may_work = budget.has_plenty
        collectors.append(budget)
        log.info("Power budget", extra={"watts": watts, "window_seconds": window})
        with budget.enforced(lambda: self._server.draining):
            yield
