"""The protocol's RPCs. A caller names a model as `TASK`, which is routed, or as `TASK.MODEL`."""

from functools import partial
from importlib.metadata import version

from labwatt.core.errors import InputError, LabwattError, NotFoundError
from labwatt.gateway.api.open_inference.requests import FEATURES, predict_request
from labwatt.gateway.api.open_inference.responses import (
    DATATYPES,
    USUAL_OUTPUTS,
    infer_response,
    raw_outputs,
    requested_outputs,
)
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.state import GatewayState
from labwatt.gateway.version import ServedVersion
from labwatt.service.method import Method
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

_CONFIG_TYPES = {"FP32": oip.TYPE_FP32, "BYTES": oip.TYPE_STRING}


class OpenInferenceApi:
    """The methods of GRPCInferenceService, as KServe and Triton define it."""

    SERVICE = oip.DESCRIPTOR.services_by_name["GRPCInferenceService"]

    def __init__(self, pipeline: Pipeline, state: GatewayState) -> None:
        self._pipeline = pipeline
        self._ready = state.takes_calls

    def methods(self) -> dict[str, Method]:
        """Returns the function that answers each of the service's RPCs, by the RPC's name."""
        return {
            "ServerLive": self._server_live,
            "ServerReady": self._server_ready,
            "ServerMetadata": self._server_metadata,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "ModelConfig": self._model_config,
            "ModelInfer": self._infer,
            "ModelStreamInfer": self._stream_infer,
        }

    async def _infer(
        self, infer: oip.ModelInferRequest, caller: Caller, deadline: float | None
    ) -> oip.ModelInferResponse:
        served, model = await self._find(infer.model_name, infer.model_version, caller)
        outputs = requested_outputs(infer)
        allow_trial = _take_allow_trial(infer)
        request = predict_request(infer, served, model)
        if allow_trial:
            request.constraints.allow_trial = True
        encode = partial(raw_outputs, outputs)
        call, contents = await self._pipeline.answer(request, caller, deadline, encode)
        return oip.ModelInferResponse.FromString(infer_response(infer, outputs, contents, call))

    async def _stream_infer(
        self, infer: oip.ModelInferRequest, caller: Caller, deadline: float | None
    ) -> oip.ModelStreamInferResponse:
        try:
            response = await self._infer(infer, caller, deadline)
        except LabwattError as error:
            failed = oip.ModelInferResponse(id=infer.id)
            return oip.ModelStreamInferResponse(error_message=str(error), infer_response=failed)
        return oip.ModelStreamInferResponse(infer_response=response)

    async def _find(self, name: str, version: str, caller: Caller) -> tuple[ServedVersion, str]:
        """Returns the version that a name stands for, and the model if the name has one."""
        task, _, model = name.partition(".")
        served = await self._pipeline.catalog.find(task, version, caller)
        # Only a task whose specimens are the rows of a matrix has a schema hash.
        if not served.description.schema_hash:
            raise NotFoundError(f"{task} is not a table task: call DiagnosticsService for it.")
        if model:
            served.router.route(pb.Constraints(model=model))
        return served, model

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
            served, _ = await self._find(request.name, request.version, caller)
        except LabwattError:
            return oip.ModelReadyResponse(ready=False)
        return oip.ModelReadyResponse(ready=self._ready() and not served.is_trial_only)

    async def _model_metadata(
        self, request: oip.ModelMetadataRequest, caller: Caller, _deadline: object
    ) -> oip.ModelMetadataResponse:
        served, _ = await self._find(request.name, request.version, caller)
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
        served, _ = await self._find(request.name, request.version, caller)
        config = oip.ModelConfig(name=request.name, platform="labwatt")
        config.input.add(name=FEATURES, data_type=oip.TYPE_FP32, dims=_matrix_shape(served))
        for name in USUAL_OUTPUTS:
            config.output.add(name=name, data_type=_CONFIG_TYPES[DATATYPES[name]], dims=[-1])
        return oip.ModelConfigResponse(config=config)


def _matrix_shape(served: ServedVersion) -> list[int]:
    return [-1, len(served.description.fields)]


def _take_allow_trial(infer: oip.ModelInferRequest) -> bool:
    """Removes the request parameter that asks for a trial, and returns its value."""
    if "allow_trial" not in infer.parameters:
        return False
    parameter = infer.parameters.pop("allow_trial")
    if not parameter.HasField("bool_param"):
        raise InputError("The parameter allow_trial has a value of the wrong type.")
    return parameter.bool_param
