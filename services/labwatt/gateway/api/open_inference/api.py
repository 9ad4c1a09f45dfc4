"""The protocol's RPCs."""

import asyncio
from importlib.metadata import version

from labwatt.core.errors import LabwattError
from labwatt.gateway.api.open_inference import metadata
from labwatt.gateway.api.open_inference.names import task_and_model
from labwatt.gateway.api.open_inference.query import Form, InferenceQuery, StreamedInferenceQuery
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.state import GatewayState
from labwatt.gateway.version import ServedVersion
from labwatt.service.method import BatchMethod, Call, Method
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

_QUERY_TYPES = {"ModelInfer": InferenceQuery, "ModelStreamInfer": StreamedInferenceQuery}
_EXTENSIONS = ("binary_tensor_data", "model_configuration", "statistics")


class OpenInferenceApi:
    """The methods of GRPCInferenceService, as KServe and Triton define it."""

    SERVICE = oip.DESCRIPTOR.services_by_name["GRPCInferenceService"]

    def __init__(self, pipeline: Pipeline, state: GatewayState) -> None:
        self._pipeline = pipeline
        self._ready = state.takes_calls
        self._forms: dict[bytes, Form] = {}

    def methods(self) -> dict[str, Method]:
        """Returns the function that answers each of the service's RPCs, by the RPC's name."""
        return {
            "ServerLive": self._server_live,
            "ServerReady": self._server_ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelConfig": self._model_config,
            "ModelStatistics": self._model_statistics,
            "RepositoryIndex": self._repository_index,
            "ModelInfer": BatchMethod(self._infer),
            "ModelStreamInfer": BatchMethod(self._infer),
        }

    def _infer(self, calls: list[Call]) -> None:
        forms = self._forms
        self._pipeline.answer([_QUERY_TYPES[call.method_name](forms, call) for call in calls])

    async def _find(self, name: str, version: str, caller: Caller) -> ServedVersion:
        """Returns the version that a name stands for, once any model in the name is found too."""
        task, model = task_and_model(name)
        served = await self._pipeline.catalog.find(task, version, caller)
        metadata.require_tensors(served)
        if model:
            served.router.route(pb.Constraints(model=model))
        return served

    async def _server_live(self, *_: object) -> oip.ServerLiveResponse:
        return oip.ServerLiveResponse(live=True)

    async def _server_ready(self, *_: object) -> oip.ServerReadyResponse:
        return oip.ServerReadyResponse(ready=self._ready())

    async def _server_metadata(self, *_: object) -> oip.ServerMetadataResponse:
        return oip.ServerMetadataResponse(
            name="labwatt", version=version("labwatt"), extensions=_EXTENSIONS
        )

    async def _model_ready(
        self, request: oip.ModelReadyRequest, caller: Caller, _deadline: object
    ) -> oip.ModelReadyResponse:
        try:
            served = await self._find(request.name, request.version, caller)
        except LabwattError:
            return oip.ModelReadyResponse(ready=False)
        _, model = task_and_model(request.name)
        return oip.ModelReadyResponse(ready=not await self._why_not_ready(served, model))

    async def _why_not_ready(self, served: ServedVersion, model: str) -> str:
        """Says why a call with no constraints would now fail, or returns an empty string."""
        if not self._ready():
            return "The gateway is stopping, or cannot write its audit log."
        if served.is_trial_only:
            return "The version answers only in a trial."
        try:
            card = served.router.route(pb.Constraints(model=model)).candidate.card
            backend = self._pipeline.backends.get(card.backend)
            if backend is None:
                return f"The gateway was started without --{card.backend}."
            # A backend that hangs fails this quick probe, whereas loading is allowed much longer.
            await backend.probe()
            return (await backend.load(served.id)).get(card.name, "")
        except LabwattError as error:
            return str(error)

    async def _model_metadata(
        self, request: oip.ModelMetadataRequest, caller: Caller, _deadline: object
    ) -> oip.ModelMetadataResponse:
        served = await self._find(request.name, request.version, caller)
        return metadata.model_metadata(request.name, served.description)

    async def _model_config(
        self, request: oip.ModelConfigRequest, caller: Caller, _deadline: object
    ) -> oip.ModelConfigResponse:
        served = await self._find(request.name, request.version, caller)
        config = metadata.model_config(request.name, served.description)
        return oip.ModelConfigResponse(config=config)

    async def _model_statistics(
        self, request: oip.ModelStatisticsRequest, caller: Caller, _deadline: object
    ) -> oip.ModelStatisticsResponse:
        if request.name:
            named = {request.name: await self._find(request.name, request.version, caller)}
        else:
            named = self._live_tasks(caller)
        response = oip.ModelStatisticsResponse()
        for name, served in named.items():
            totals = self._pipeline.metrics.totals(*task_and_model(name))
            response.model_stats.append(metadata.model_statistics(name, served.id.version, totals))
        return response

    async def _repository_index(
        self, request: oip.RepositoryIndexRequest, caller: Caller, _deadline: object
    ) -> oip.RepositoryIndexResponse:
        index, tasks = oip.RepositoryIndexResponse(), self._live_tasks(caller)
        problems = await asyncio.gather(*(self._why_not_ready(each, "") for each in tasks.values()))
        for (name, served), problem in zip(tasks.items(), problems, strict=True):
            if not (problem and request.ready):
                state = "UNAVAILABLE" if problem else "READY"
                index.models.add(name=name, version=served.id.version, state=state, reason=problem)
        return index

    def _live_tasks(self, caller: Caller) -> dict[str, ServedVersion]:
        """Returns the tasks that the caller can call through this API, in the order of names."""
        tasks = {}
        for name, served in sorted(self._pipeline.catalog.live.items()):
            if caller.may_use(name) and served.description.kind in metadata.KINDS:
                tasks[name] = served
        return tasks
