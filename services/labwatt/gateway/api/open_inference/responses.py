"""Puts a call's results in output tensors, and adds its route and receipt."""

import math
from collections.abc import Collection, Mapping
from functools import lru_cache

from labwatt.core.errors import InputError
from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.api.open_inference.images import IMAGE_OUTPUTS
from labwatt.gateway.api.open_inference.tensors import ParameterValue, raw_floats, raw_text
from labwatt.gateway.api.open_inference.wire import InferResponse, OutputTensor, SharedPart
from labwatt.gateway.kinds.kind import Conclusion
from labwatt.lab.guard.findings import FieldsByRow, Findings
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

# These name, for each specimen, the fields that were missing or extreme, separated by "; ".
_REMARKS = ("missing_fields", "extreme_fields")
# The datatype and shape of each output.
TABLE_OUTPUTS = {"probability": ("FP32", [-1])}
TABLE_OUTPUTS |= {name: ("BYTES", [-1]) for name in ("label", "refusal", *_REMARKS)}
USUAL_OUTPUTS: tuple[str, ...] = ("probability", "label", *_REMARKS)

_NO_TEXT = raw_text("")
_raw_label = lru_cache(maxsize=1024)(raw_text)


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
    labels, scores, findings = conclusion.labels, conclusion.scores, conclusion.reading.findings
    if findings.refusals:
        # An indeterminate specimen has a score, which a caller's own cutoff would read as negative.
        pairs = zip(labels, scores, strict=True)
        scores = [math.nan if label is None else score for label, score in pairs]
        labels = [label or "" for label in labels]
    contents = {"probability": raw_floats(scores), "label": b"".join(map(_raw_label, labels))}
    if not findings.is_empty:
        for name in set(outputs).difference(contents):
            elements = [_NO_TEXT] * len(labels)
            for position, text in _remarks(name, findings).items():
                elements[position] = raw_text(text)
            contents[name] = b"".join(elements)
    no_remarks = _NO_TEXT * len(labels)
    return [contents.get(name, no_remarks) for name in outputs]


def infer_response(
    model_name: str,
    outputs: tuple[str, ...],
    contents: list[bytes],
    call: AnsweredCall,
    parameters: Mapping[str, ParameterValue],
    count: int,
) -> InferResponse:
    """Returns the response around the outputs' contents, of `count` specimens or boxes."""
    version, route = call.version, call.route
    shared = _shared_part(
        model_name,
        version.id.version,
        version.is_trial_only,
        version.description.kind,
        outputs,
        count,
        route.candidate.name,
        route.reason,
        call.charge.source,
    )
    return InferResponse(shared, call.request_id, contents, call.charge, parameters)


def findings_parameters(outputs: tuple[str, ...], findings: Findings) -> dict[str, str]:
    """Returns the response parameters that name a table call's missing and extreme fields.

    Raises `InputError` if a specimen was refused and the caller did not ask for `refusal`.
    """
    if findings.is_empty:
        return {}
    if findings.refusals and "refusal" not in outputs:
        # Tensors have no `oneof`, and NaN compared with a cutoff reads as negative.
        position = min(findings.refusals)
        raise InputError(
            f"Specimen {position} was refused. {findings.refusals[position].message} "
            "Ask for the output `refusal` to have the other specimens scored."
        )
    # A caller that did not ask for these outputs is told too, though not for which specimen.
    parameters = {}
    for name in _REMARKS:
        if fields := _fields_in(name, findings):
            parameters[name] = "; ".join(fields.counts())
    return parameters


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
    kind: str,
    outputs: tuple[str, ...],
    count: int,
    model: str,
    route: pb.RouteReason.ValueType,
    source: str,
) -> SharedPart:
    described = []
    for name in outputs:
        datatype, shape = (IMAGE_OUTPUTS if kind == "image" else TABLE_OUTPUTS)[name]
        sizes = [count if size < 0 else size for size in shape]
        described.append(OutputTensor(name, datatype, sizes))
    parameters: dict[str, ParameterValue] = {
        "model": model,
        "route": ROUTE_NAMES[route],
        "energy_source": source,
    }
    if is_trial:
        parameters["trial"] = True
    return SharedPart(model_name, version, described, parameters)
