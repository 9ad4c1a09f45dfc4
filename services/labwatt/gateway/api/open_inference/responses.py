"""Encodes a call's results as a ModelInferResponse.

Serialised messages that are put end to end read as one. So the part of a response that seldom
differs is serialised once, and each call adds only its own.
"""

import math
import struct
from collections.abc import Collection
from functools import lru_cache

from labwatt.core.errors import InputError
from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.api.open_inference.tensors import raw_floats, raw_text
from labwatt.gateway.kinds.kind import Conclusion
from labwatt.lab.guard.findings import FieldsByRow, Findings
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

# These name, for each specimen, the fields that were missing or extreme, separated by "; ".
_REMARKS = ("missing_fields", "extreme_fields")
DATATYPES = {"probability": "FP32"} | dict.fromkeys(("label", "refusal", *_REMARKS), "BYTES")
USUAL_OUTPUTS = ("probability", "label", *_REMARKS)

_NO_TEXT = raw_text("")
_DOUBLE = struct.Struct("<d")
_raw_label = lru_cache(maxsize=1024)(raw_text)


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


def requested_outputs(
    infer: oip.ModelInferRequest, known: Collection[str], usual: tuple[str, ...]
) -> tuple[str, ...]:
    """Names the outputs that the caller asked for, or the usual ones if they named none."""
    if not infer.outputs:
        return usual
    names = tuple(output.name for output in infer.outputs)
    if len(names) > len(known) or not set(names).issubset(known):
        raise InputError(f"Ask only for the outputs {', '.join(known)}.")
    return names


def raw_outputs(outputs: tuple[str, ...], conclusion: Conclusion) -> list[bytes]:
    """Returns the raw contents of each of the named output tensors."""
    labels, findings = conclusion.labels, conclusion.reading.findings
    scores, is_ordinary = conclusion.scores, findings.is_empty
    if findings.refusals:
        # An indeterminate specimen has a score, which a caller's own cutoff would read as negative.
        pairs = zip(labels, scores, strict=True)
        scores = [math.nan if label is None else score for label, score in pairs]
        labels = [label or "" for label in labels]
    contents = []
    for name in outputs:
        if name == "probability":
            contents.append(raw_floats(scores))
        elif name == "label":
            contents.append(b"".join(map(_raw_label, labels)))
        elif is_ordinary:
            contents.append(_NO_TEXT * len(labels))
        else:
            elements = [_NO_TEXT] * len(labels)
            for position, text in _remarks(name, findings).items():
                elements[position] = raw_text(text)
            contents.append(b"".join(elements))
    return contents


def infer_response(
    infer: oip.ModelInferRequest,
    outputs: tuple[str, ...],
    contents: list[bytes],
    call: AnsweredCall,
) -> bytes:
    """Serialises the response around the outputs' contents.

    Raises `InputError` if a specimen was refused and the caller did not ask for `refusal`.
    """
    findings = call.reading.findings
    own = oip.ModelInferResponse(id=call.request_id, raw_output_contents=contents)
    if not findings.is_empty:
        _add_findings(own, outputs, findings)
    return with_route_and_receipt(infer, own, outputs, call)


def with_route_and_receipt(
    infer: oip.ModelInferRequest,
    own: oip.ModelInferResponse,
    columns: tuple[str, ...],
    call: AnsweredCall,
) -> bytes:
    """Serialises a call's own part of a response together with what every response has.

    `columns` names any outputs with a value for each specimen, which are then described too.
    """
    charge, route = call.charge, call.route
    shared = _shared_part(
        infer.model_name,
        call.version.id.version,
        call.version.is_trial_only,
        columns,
        len(call.reading.ids),
        route.candidate.name,
        route.reason,
        charge.source,
    )
    joules = _JOULES + _DOUBLE.pack(charge.joules)
    model_joules = _MODEL_JOULES + _DOUBLE.pack(charge.model_joules)
    as_text = _JOULES_TEXT + (b"%.6e" % charge.joules).ljust(_TEXT_BYTES)[:_TEXT_BYTES]
    return b"".join((shared, joules, model_joules, as_text, own.SerializeToString()))


def stream_response(response: bytes) -> bytes:
    """Serialises the ModelStreamInferResponse that carries a serialised response."""
    message = oip.ModelStreamInferResponse()
    message.infer_response.MergeFromString(response)
    return message.SerializeToString()


def _add_findings(
    response: oip.ModelInferResponse, outputs: tuple[str, ...], findings: Findings
) -> None:
    if findings.refusals and "refusal" not in outputs:
        # Tensors have no `oneof`, and NaN compared with a cutoff reads as negative.
        position = min(findings.refusals)
        raise InputError(
            f"Specimen {position} was refused. {findings.refusals[position].message} "
            "Ask for the output `refusal` to have the other specimens scored."
        )
    # A caller that did not ask for these outputs is told too, though not for which specimen.
    for name in _REMARKS:
        if fields := _fields_in(name, findings):
            response.parameters[name].string_param = "; ".join(fields.counts())


def _fields_in(output: str, findings: Findings) -> FieldsByRow:
    return findings.missing if output == "missing_fields" else findings.extreme


def _remarks(output: str, findings: Findings) -> dict[int, str]:
    """Returns the text of each specimen that has something to say in an output, by position."""
    if output == "refusal":
        return {position: refusal.message for position, refusal in findings.refusals.items()}
    return _fields_in(output, findings).texts()


@lru_cache(maxsize=1024)
def _shared_part(
    model_name: str,
    version: str,
    is_trial: bool,
    outputs: tuple[str, ...],
    count: int,
    model: str,
    route: pb.RouteReason.ValueType,
    source: str,
) -> bytes:
    part = oip.ModelInferResponse(model_name=model_name, model_version=version)
    for name in outputs:
        part.outputs.add(name=name, datatype=DATATYPES[name], shape=[count])
    for name, text in ("model", model), ("route", ROUTE_NAMES[route]), ("energy_source", source):
        part.parameters[name].string_param = text
    if is_trial:
        part.parameters["trial"].bool_param = True
    return part.SerializeToString()
