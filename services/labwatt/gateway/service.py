"""The gateway service: the pipeline behind its public APIs."""

import asyncio
import logging

from pydantic import Field

from labwatt.gateway.api.open_inference.api import OpenInferenceApi
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.state import GatewayState
from labwatt.service.lifecycle import repeating
from labwatt.service.permissions import Caller
from labwatt.service.rpc.server import Server, ServerSettings
from labwatt_client.stubs import diagnostics_pb2 as pb

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 32 * 2**20
_PROBE_SECONDS = 5


class GatewaySettings(ServerSettings, title="Listening"):
    poll_seconds: float = Field(2, gt=0, description="How often to look for a new live version.")


class GatewayService:
    def __init__(self, pipeline: Pipeline, settings: GatewaySettings) -> None:
        self._pipeline = pipeline
        self._catalog = pipeline.catalog
        self._poll_seconds = settings.poll_seconds
        self._state = GatewayState(pipeline)
        self._server = Server(settings, MAX_REQUEST_BYTES)
        self._server.add(
            pb.DESCRIPTOR.services_by_name["DiagnosticsService"],
            {
                "ListTasks": self._list_tasks,
                "GetStatus": self._get_status,
                "Predict": pipeline.answer,
                "PredictStream": pipeline.answer,
                "Detect": pipeline.answer,
            },
        )
        open_inference = OpenInferenceApi(pipeline, self._ready)
        self._server.add(open_inference.SERVICE, open_inference.methods())

    async def serve(self, stop: asyncio.Event) -> None:
        await self._catalog.refresh()
        await self._state.probe_backends()
        collectors = self._pipeline.metrics, self._state, self._pipeline.accountant.collector
        async with (
            repeating(self._catalog.refresh, self._poll_seconds),
            repeating(self._state.probe_backends, _PROBE_SECONDS),
        ):
            await self._server.serve(stop, self._state.ready, collectors)
        log.info("Stopped")

    def _ready(self) -> bool:
        return self._state.ready() and not self._server.draining

    async def _list_tasks(
        self, request: pb.ListTasksRequest, caller: Caller, _deadline: object
    ) -> pb.ListTasksResponse:
        if request.task:
            versions = [await self._catalog.find(request.task, request.version, caller)]
        else:
            versions = [v for task, v in sorted(self._catalog.live.items()) if caller.may_use(task)]
        return pb.ListTasksResponse(tasks=[version.description for version in versions])

    async def _get_status(
        self, _request: object, caller: Caller, _deadline: object
    ) -> pb.GetStatusResponse:
        return await self._state.status(caller, self._server.draining)
