"""Encodes a call's results as a ModelInferResponse."""

import math
from functools import lru_cache

from labwatt.core.errors import InputError
from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.api.open_inference.tensors import raw_floats, raw_texts
from labwatt.gateway.kinds.kind import Conclusion
from labwatt.lab.guard.findings import FieldsByRow, Findings
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

# These name, for each specimen, the fields that were missing or extreme, separated by "; ".
_REMARKS = ("missing_fields", "extreme_fields")
DATATYPES = {"probability": "FP32"} | dict.fromkeys(("label", "refusal", *_REMARKS), "BYTES")
USUAL_OUTPUTS = ("probability", "label", *_REMARKS)


def requested_outputs(infer: oip.ModelInferRequest) -> tuple[str, ...]:
    """Names the outputs that the caller asked for, or the usual ones if they named none."""
    if not infer.outputs:
        return USUAL_OUTPUTS
    names = tuple(output.name for output in infer.outputs)
    if not DATATYPES.keys() >= set(names) or len(names) > len(DATATYPES):
        raise InputError(f"Ask only for the outputs {', '.join(DATATYPES)}.")
    return names


def raw_outputs(outputs: tuple[str, ...], conclusion: Conclusion) -> list[bytes]:
    """Returns the raw contents of each of the named output tensors."""
    contents = []
    for name in outputs:
        if name == "probability":
            scores = [math.nan if score is None else score for score in conclusion.scores]
            contents.append(raw_floats(scores))
        elif name == "label":
            contents.append(raw_texts([label or "" for label in conclusion.labels]))
        else:
            texts = [""] * len(conclusion.labels)
            for position, text in _remarks(name, conclusion.reading.findings):
                texts[position] = text
            contents.append(raw_texts(texts))
    return contents


def infer_response(
    infer: oip.ModelInferRequest,
    outputs: tuple[str, ...],
    contents: list[bytes],
    call: AnsweredCall,
) -> oip.ModelInferResponse:
    """Builds the response around the outputs' contents.

    Raises `InputError` if a specimen was refused and the caller did not ask for `refusal`.
    """
    findings, charge, route = call.reading.findings, call.charge, call.route
    if findings.refusals and "refusal" not in outputs:
        # Tensors have no `oneof`, and NaN compared with a cutoff reads as negative.
        position = min(findings.refusals)
        raise InputError(
            f"Specimen {position} was refused. {findings.refusals[position].message} "
            "Ask for the output `refusal` to have the other specimens scored."
        )
    response = oip.ModelInferResponse.FromString(
        _frame(outputs, len(call.reading.ids), route.candidate.name, route.reason, charge.source)
    )
    response.model_name, response.model_version = infer.model_name, call.version.id.version
    response.id = call.request_id
    response.raw_output_contents.extend(contents)
    parameters = response.parameters
    # A caller that did not ask for these outputs is told too, though not for which specimen.
    for name, by_position in _fields_by_output(findings).items():
        if by_position:
            parameters[name].string_param = "; ".join(by_position.counts())
    parameters["joules"].double_param = charge.joules
    parameters["model_joules"].double_param = charge.model_joules
    if call.version.is_trial_only:
        parameters["trial"].bool_param = True
    return response


def _fields_by_output(findings: Findings) -> dict[str, FieldsByRow]:
    return {"missing_fields": findings.missing, "extreme_fields": findings.extreme}


def _remarks(output: str, findings: Findings) -> list[tuple[int, str]]:
    """Returns the position and text of each specimen that has something to say in an output."""
    if output == "refusal":
        return [(position, refusal.message) for position, refusal in findings.refusals.items()]
    return list(_fields_by_output(findings)[output].texts().items())


@lru_cache(maxsize=256)
def _frame(
    outputs: tuple[str, ...], count: int, model: str, route: pb.RouteReason.ValueType, source: str
) -> bytes:
    """Serialises the parts of a response that seldom differ. Parsing is quicker than building."""
    frame = oip.ModelInferResponse()
    for name in outputs:
        frame.outputs.add(name=name, datatype=DATATYPES[name], shape=[count])
    for name, text in ("model", model), ("route", ROUTE_NAMES[route]), ("energy_source", source):
        frame.parameters[name].string_param = text
    return frame.SerializeToString()
