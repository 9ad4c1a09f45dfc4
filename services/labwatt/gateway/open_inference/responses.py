"""PredictResponse to ModelInferResponse."""

import math
from collections.abc import Sequence

from labwatt.errors import InputError
from labwatt.gateway.answer import ROUTE_NAMES
from labwatt.gateway.open_inference.tensors import raw_floats, raw_texts
from labwatt_client import pb
from labwatt_client.stubs import open_inference_pb2 as oip

DATATYPES = {"probability": "FP32", "label": "BYTES", "refusal": "BYTES"}
USUAL_OUTPUTS = ("probability", "label")


def requested_outputs(infer: oip.ModelInferRequest) -> Sequence[str]:
    if not infer.outputs:
        return USUAL_OUTPUTS
    names = [output.name for output in infer.outputs]
    if not DATATYPES.keys() >= set(names) or len(names) > len(DATATYPES):
        raise InputError(f"Ask only for the outputs {', '.join(DATATYPES)}.")
    return names


def infer_response(
    infer: oip.ModelInferRequest, outputs: Sequence[str], answer: pb.PredictResponse
) -> oip.ModelInferResponse:
    probabilities, labels, refusals = [], [], []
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

    response = oip.ModelInferResponse(
        model_name=infer.model_name, model_version=answer.version, id=answer.request_id
    )
    for name in outputs:
        response.outputs.add(name=name, datatype=DATATYPES[name], shape=[len(labels)])
        if name == "probability":
            response.raw_output_contents.append(raw_floats(probabilities))
        else:
            response.raw_output_contents.append(raw_texts(labels if name == "label" else refusals))
    parameters, receipt = response.parameters, answer.receipt
    parameters["model"].string_param = answer.model
    parameters["route"].string_param = ROUTE_NAMES[answer.route_reason]
    parameters["joules"].double_param = receipt.joules
    parameters["model_joules"].double_param = receipt.model_joules
    parameters["energy_source"].string_param = receipt.energy_source
    return response
