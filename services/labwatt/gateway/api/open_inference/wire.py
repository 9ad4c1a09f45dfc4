"""A response to ModelInfer, which gRPC serialises and REST writes as JSON.

Serialised messages that are put end to end read as one. So the part of a response that seldom
differs is serialised once, and each call adds only its own.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from labwatt.energy.charge import Charge
from labwatt.gateway.api.open_inference.tensors import ParameterValue, set_parameter
from labwatt_client.stubs import open_inference_pb2 as oip

_DOUBLE = struct.Struct("<d")


def _parameter_start(name: str, value: oip.InferParameter, value_bytes: int) -> bytes:
    """Serialises a response parameter up to its value, for any value of the same size."""
    return oip.ModelInferResponse(parameters={name: value}).SerializeToString()[:-value_bytes]


_JOULES = _parameter_start("joules", oip.InferParameter(double_param=0), _DOUBLE.size)
_MODEL_JOULES = _parameter_start("model_joules", oip.InferParameter(double_param=0), _DOUBLE.size)
# KServe's gRPC client cannot read a double, so the total is also given as text of a fixed length.
_TEXT_BYTES = len("1.234567e-04")
_JOULES_TEXT = _parameter_start(
    "joules_text", oip.InferParameter(string_param="0" * _TEXT_BYTES), _TEXT_BYTES
)


@lru_cache(maxsize=1)
def _serialised_receipt(joules: float, model_joules: float) -> bytes:
    """Returns the receipt's parameters. The calls of a group mostly have the same ones."""
    numbers = _JOULES + _DOUBLE.pack(joules) + _MODEL_JOULES + _DOUBLE.pack(model_joules)
    return numbers + _JOULES_TEXT + _as_text(joules)


def _as_text(joules: float) -> bytes:
    return (b"%.6e" % joules).ljust(_TEXT_BYTES)[:_TEXT_BYTES]


class OutputTensor(NamedTuple):
    """An output without its contents."""

    name: str
    datatype: str
    shape: Sequence[int]


class SharedPart:
    """What the responses to many calls have in common."""

    def __init__(
        self,
        model_name: str,
        version: str,
        outputs: Sequence[OutputTensor],
        parameters: Mapping[str, ParameterValue],
    ) -> None:
        self.model_name, self.version = model_name, version
        self.outputs, self.parameters = outputs, parameters
        message = oip.ModelInferResponse(model_name=model_name, model_version=version)
        for output in outputs:
            message.outputs.add(name=output.name, datatype=output.datatype, shape=output.shape)
        for name, value in parameters.items():
            set_parameter(message.parameters[name], value)
        self.serialised = message.SerializeToString()


@dataclass(slots=True)
class InferResponse:
    """One call's response."""

    shared: SharedPart
    request_id: str
    # These are the raw contents of each of the shared part's outputs.
    contents: list[bytes]
    charge: Charge
    own_parameters: Mapping[str, ParameterValue]

    def parameters(self) -> dict[str, ParameterValue]:
        """Returns all the parameters, the receipt's among them."""
        return {
            **self.shared.parameters,
            "joules": self.charge.joules,
            "model_joules": self.charge.model_joules,
            "joules_text": _as_text(self.charge.joules).decode(),
            **self.own_parameters,
        }

    def SerializeToString(self) -> bytes:
        """Returns the bytes of the ModelInferResponse, as that message itself would."""
        own = oip.ModelInferResponse(id=self.request_id, raw_output_contents=self.contents)
        for name, value in self.own_parameters.items():
            set_parameter(own.parameters[name], value)
        receipt = _serialised_receipt(self.charge.joules, self.charge.model_joules)
        return self.shared.serialised + receipt + own.SerializeToString()

    def streamed(self) -> oip.ModelStreamInferResponse:
        """Returns the message of a stream that carries this response."""
        message = oip.ModelStreamInferResponse()
        message.infer_response.MergeFromString(self.SerializeToString())
        return message
