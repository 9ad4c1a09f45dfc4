"""The protocol's RPCs. A caller names a model as `TASK`, which is routed, or as `TASK.MODEL`."""

from importlib.metadata import version

from labwatt.core.errors import LabwattError
from labwatt.gateway.api.open_inference.query import (
    Form,
    InferenceQuery,
    StreamedInferenceQuery,
    require_table,
)
from labwatt.gateway.api.open_inference.requests import FEATURES
from labwatt.gateway.api.open_inference.responses import DATATYPES, USUAL_OUTPUTS
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.state import GatewayState
from labwatt.gateway.version import ServedVersion
from labwatt.service.method import BatchMethod, Call, Method
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

_QUERY_TYPES = {"ModelInfer": InferenceQuery, "ModelStreamInfer": StreamedInferenceQuery}
_CONFIG_TYPES = {"FP32": oip.TYPE_FP32, "BYTES": oip.TYPE_STRING}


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
            "ModelInfer": BatchMethod(self._infer),
            "ModelStreamInfer": BatchMethod(self._infer),
        }

    def _infer(self, calls: list[Call]) -> None:
        forms = self._forms
        self._pipeline.answer([_QUERY_TYPES[call.method_name](forms, call) for call in calls])

    async def _find(self, name: str, version: str, caller: Caller) -> ServedVersion:
        """Returns the version that a name stands for, once any model in the name is found too."""
        task, _, model = name.partition(".")
        served = await self._pipeline.catalog.find(task, version, caller)
        require_table(served)
        if model:
            served.router.route(pb.Constraints(model=model))
        return served

    async def _server_live(self, *_: object) -> oip.ServerLiveResponse:
        return oip.ServerLiveResponse(live=True)

    async def _server_ready(self, *_: object) -> oip.ServerReadyResponse:
        return oip.ServerReadyResponse(ready=self._ready())

    async def _server_metadata(self, *_: object) -> oip.ServerMetadataResponse:
        return oip.ServerMetadataResponse(
            name="labwatt", version=version("labwatt"), extensions=["model_configuration"]
        )

    async def _model_ready(
        self, request: oip.ModelReadyRequest, caller: Caller, _deadline: object
    ) -> oip.ModelReadyResponse:
        try:
            served = await self._find(request.name, request.version, caller)
        except LabwattError:
            return oip.ModelReadyResponse(ready=False)
        return oip.ModelReadyResponse(ready=self._ready() and not served.is_trial_only)

    async def _model_metadata(
        self, request: oip.ModelMetadataRequest, caller: Caller, _deadline: object
    ) -> oip.ModelMetadataResponse:
        served = await self._find(request.name, request.version, caller)
        metadata = oip.ModelMetadataResponse(
            name=request.name, versions=[served.id.version], platform="labwatt"
        )
        metadata.inputs.add(name=FEATURES, datatype="FP32", shape=_matrix_shape(served))
        for name in USUAL_OUTPUTS:
            metadata.outputs.add(name=name, datatype=DATATYPES[name], shape=[-1])
        return metadata

    async def _model_config(
        self, request: oip.ModelConfigRequest, caller: Caller, _deadline: object
    ) -> oip.ModelConfigResponse:
        served = await self._find(request.name, request.version, caller)
        config = oip.ModelConfig(name=request.name, platform="labwatt")
        config.input.add(name=FEATURES, data_type=oip.TYPE_FP32, dims=_matrix_shape(served))
        for name in USUAL_OUTPUTS:
            config.output.add(name=name, data_type=_CONFIG_TYPES[DATATYPES[name]], dims=[-1])
        return oip.ModelConfigResponse(config=config)


def _matrix_shape(served: ServedVersion) -> list[int]:
    return [-1, len(served.description.fields)]
