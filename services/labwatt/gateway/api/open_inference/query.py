"""A ModelInfer call on its way through the pipeline."""

import copy
from collections.abc import Mapping
from typing import NamedTuple, cast

from labwatt.backends.workers import INLINE_SECONDS
from labwatt.core.errors import InputError
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.api.open_inference import images
from labwatt.gateway.api.open_inference.metadata import require_tensors
from labwatt.gateway.api.open_inference.names import task_and_model
from labwatt.gateway.api.open_inference.requests import FEATURES, predict_request
from labwatt.gateway.api.open_inference.responses import (
    TABLE_OUTPUTS,
    USUAL_OUTPUTS,
    findings_parameters,
    infer_response,
    raw_outputs,
    requested_outputs,
)
from labwatt.gateway.api.open_inference.wire import InferResponse
from labwatt.gateway.kinds.kind import Conclusion, Rows, TaskRequest
from labwatt.gateway.kinds.table import TableKind
from labwatt.gateway.query import SECONDS_PER_BYTE, Query
from labwatt.gateway.version import ServedVersion
from labwatt.service.method import Call
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

# Anything but one raw matrix may take a Python step for each value.
_SECONDS_PER_LOOSE_BYTE = 5e-8
_FORMS_REMEMBERED = 256
_LONGEST_FORM_BYTES = 1024


class Form(NamedTuple):
    """What a request with one raw matrix means, apart from its values and its id."""

    version: ServedVersion
    matrix_bytes: int
    constraints: pb.Constraints
    outputs: tuple[str, ...]


class InferenceQuery(Query):
    """A ModelInfer call.

    A client sends the same form of request again and again, so `forms` remembers each that has
    passed the checks, under the message's bytes without its id and its matrix.
    """

    # A call of a remembered form needs no request, and has none.
    _request: TaskRequest | None = None
    _is_image = False

    def __init__(self, forms: dict[bytes, Form], call: Call) -> None:
        self.call, self._forms = call, forms
        infer: oip.ModelInferRequest = call.request
        self.task, self._model = task_and_model(infer.model_name)
        self.pinned_version, self.request_id = infer.model_version, infer.id
        self.translation_seconds = call.size_bytes * _SECONDS_PER_LOOSE_BYTE
        if self.translation_seconds > INLINE_SECONDS and _is_one_raw_matrix(infer):
            self.translation_seconds = call.size_bytes * SECONDS_PER_BYTE

    def allows_trial(self) -> bool:
        parameters = self.call.request.parameters
        if "allow_trial" not in parameters:
            return False
        if not parameters["allow_trial"].HasField("bool_param"):
            raise InputError("The parameter allow_trial has a value of the wrong type.")
        return bool(parameters["allow_trial"].bool_param)

    def translate(self, version: ServedVersion) -> None:
        infer = self.call.request
        if version.description.kind == "image":
            self._translate_image(version)
            return
        raws = infer.raw_input_contents
        matrix = raws[0] if len(raws) == 1 else b""
        if not matrix or self.call.size_bytes - len(matrix) > _LONGEST_FORM_BYTES:
            self._translate_afresh(version)
            return
        raws[0] = b""
        infer.id = ""
        key = infer.SerializeToString()
        form = self._forms.get(key)
        if form and form.version is version and form.matrix_bytes == len(matrix):
            self.constraints, self._outputs = form.constraints, form.outputs
            self.specimens = cast("TableKind", version.kind).matrix_rows(matrix)
            return
        raws[0] = matrix
        packed = self._translate_afresh(version).packed
        if _is_one_raw_matrix(infer) and packed.features == matrix and not packed.units:
            if len(self._forms) >= _FORMS_REMEMBERED:
                self._forms.clear()
            # A copy is kept, because a part of a message holds all of it in memory.
            constraints = copy.copy(self.constraints)
            self._forms[key] = Form(version, len(matrix), constraints, self._outputs)

    def _translate_afresh(self, version: ServedVersion) -> pb.PredictRequest:
        infer = self.call.request
        require_tensors(version)
        self._outputs = requested_outputs(infer, TABLE_OUTPUTS, USUAL_OUTPUTS)
        self._drop_allow_trial()
        self.specimens = self._request = request = predict_request(infer, version, self._model)
        self.constraints = request.constraints
        return request

    def _translate_image(self, version: ServedVersion) -> None:
        infer, self._is_image = self.call.request, True
        self._outputs = requested_outputs(infer, images.IMAGE_OUTPUTS, images.USUAL_IMAGE_OUTPUTS)
        self._drop_allow_trial()
        self.specimens = self._request = images.detect_request(infer, version, self._model)
        self.constraints = self._request.constraints

    def _drop_allow_trial(self) -> None:
        """Checks the parameter's type. What it allows was settled when the version was found."""
        self.allows_trial()
        self.call.request.parameters.pop("allow_trial", None)

    def task_request(self) -> TaskRequest:
        if self._request is not None:
            return self._request
        request = pb.PredictRequest(task=self.task, constraints=self.constraints)
        request.packed.schema_hash = self.version.description.schema_hash
        request.packed.features = cast("Rows", self.specimens).data
        return request

    def encode(self, conclusion: Conclusion) -> None:
        self.fails_if_refused = "refusal" not in self._outputs
        if self._is_image:
            self._found = cast("pb.DetectResponse", conclusion.to_response())
            self._contents = images.detection_outputs(self._outputs, self._found)
        else:
            self._contents = raw_outputs(self._outputs, conclusion)

    def respond(self, answer: AnsweredCall) -> None:
        self.call.respond(self._response(answer))

    def _response(self, answer: AnsweredCall) -> InferResponse:
        parameters: Mapping[str, str | float]
        if self._is_image:
            parameters = images.detection_parameters(self._outputs, self._found)
            count = len(self._found.detection.boxes)
        else:
            parameters = findings_parameters(self._outputs, answer.reading.findings)
            count = len(answer.reading.ids)
        name = self.call.request.model_name
        return infer_response(name, self._outputs, self._contents, answer, parameters, count)


class StreamedInferenceQuery(InferenceQuery):
    """A message of ModelStreamInfer, whose failure is a response and does not end the stream."""

    def __init__(self, forms: dict[bytes, Form], call: Call) -> None:
        super().__init__(forms, call)
        self._id_as_sent = self.request_id

    def respond(self, answer: AnsweredCall) -> None:
        self.call.respond(self._response(answer).streamed())

    def fail(self, error: Exception) -> None:
        failed = oip.ModelInferResponse(id=self._id_as_sent)
        self.call.respond(
            oip.ModelStreamInferResponse(error_message=str(error), infer_response=failed)
        )


def _is_one_raw_matrix(infer: oip.ModelInferRequest) -> bool:
    if not len(infer.inputs) == len(infer.raw_input_contents) == 1:
        return False
    return infer.inputs[0].name == FEATURES and infer.inputs[0].datatype == "FP32"
