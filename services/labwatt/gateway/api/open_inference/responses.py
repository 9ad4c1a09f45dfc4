"""PredictResponse to ModelInferResponse."""

import math
from functools import lru_cache

from labwatt.core.errors import InputError
from labwatt.gateway.answer import ROUTE_NAMES
from labwatt.gateway.api.open_inference.tensors import raw_floats, raw_texts
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

# These name, for each specimen, the fields that were missing or extreme, separated by "; ".
_REMARKS = ("missing_fields", "extreme_fields")
DATATYPES = {"probability": "FP32"} | dict.fromkeys(("label", "refusal", *_REMARKS), "BYTES")
USUAL_OUTPUTS = ("probability", "label", *_REMARKS)


def requested_outputs(infer: oip.ModelInferRequest) -> tuple[str, ...]:
    if not infer.outputs:
        return USUAL_OUTPUTS
    names = tuple(output.name for output in infer.outputs)
    if not DATATYPES.keys() >= set(names) or len(names) > len(DATATYPES):
        raise InputError(f"Ask only for the outputs {', '.join(DATATYPES)}.")
    return names


def infer_response(
    infer: oip.ModelInferRequest, outputs: tuple[str, ...], answer: pb.PredictResponse
) -> oip.ModelInferResponse:
    """Raises `InputError` if a specimen was refused and the caller did not ask for `refusal`."""
    probabilities, labels, refusals, missing, extreme = [], [], [], [], []
    for position, result in enumerate(answer.results):
        refused = result.HasField("refusal")
        if refused and "refusal" not in outputs:
            # Tensors have no `oneof`, and NaN compared with a cutoff reads as negative.
            raise InputError(
                f"Specimen {position} was refused. {result.refusal.message} "
                "Ask for the output `refusal` to have the other specimens scored."
            )
        prediction = result.prediction
        probabilities.append(math.nan if refused else prediction.probability)
        labels.append(prediction.label)
        refusals.append(result.refusal.message if refused else "")
        missing.append("; ".join(prediction.missing_fields))
        extreme.append("; ".join(prediction.extreme_fields))
    texts = {
        "label": labels,
        "refusal": refusals,
        "missing_fields": missing,
        "extreme_fields": extreme,
    }

    receipt = answer.receipt
    response = oip.ModelInferResponse.FromString(
        _frame(outputs, len(labels), answer.model, answer.route_reason, receipt.energy_source)
    )
    response.model_name, response.model_version = infer.model_name, answer.version
    response.id = answer.request_id
    contents, parameters = response.raw_output_contents, response.parameters
    for name in outputs:
        contents.append(
            raw_floats(probabilities) if name == "probability" else raw_texts(texts[name])
        )
    # A caller that names its outputs is told too, though not for which specimen.
    for name in _REMARKS:
        if any(texts[name]):
            fields = (field for each in texts[name] if each for field in each.split("; "))
            parameters[name].string_param = "; ".join(dict.fromkeys(fields))
    parameters["joules"].double_param = receipt.joules
    parameters["model_joules"].double_param = receipt.model_joules
    return response


@lru_cache(maxsize=256)
def _frame(
    outputs: tuple[str, ...], count: int, model: str, route: pb.RouteReason.ValueType, source: str
) -> bytes:
    """What seldom differs between responses, and is far quicker parsed than built."""
    frame = oip.ModelInferResponse()
    for name in outputs:
        frame.outputs.add(name=name, datatype=DATATYPES[name], shape=[count])
    for name, text in ("model", model), ("route", ROUTE_NAMES[route]), ("energy_source", source):
        frame.parameters[name].string_param = text
    return frame.SerializeToString()
