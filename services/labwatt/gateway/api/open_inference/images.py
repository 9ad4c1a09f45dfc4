"""An image task as tensors: one encoded image in, and a row for each box out."""

from contextlib import suppress

from labwatt.core.errors import InputError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.requests import (
    SPECIMEN_ID,
    inputs_by_name,
    number_parameter,
    read_parameters,
    specimen_ids,
)
from labwatt.gateway.version import ServedVersion
from labwatt.service.http.json_messages import decode_base64
from labwatt_client.stubs import diagnostics_pb2 as pb
from labwatt_client.stubs import open_inference_pb2 as oip

IMAGE = "image"
# The datatype and shape of each output. A box is x0, y0, x1 and y1, in the image's pixels.
IMAGE_OUTPUTS = {
    "boxes": ("FP32", [-1, 4]),
    "scores": ("FP32", [-1]),
    "labels": ("BYTES", [-1]),
    "refusal": ("BYTES", [1]),
}
USUAL_IMAGE_OUTPUTS = ("boxes", "scores", "labels")
_OPTIONS = ("threshold", "scale")


def detect_request(
    infer: oip.ModelInferRequest, served: ServedVersion, model: str
) -> pb.DetectRequest:
    """Translates the tensors and parameters of a call, or raises `InputError`."""
    task = served.description
    request = pb.DetectRequest(task=task.name, version=task.version, request_id=infer.id)
    if model:
        request.constraints.model = model
    read_parameters(infer.parameters, task, request.constraints, others=_OPTIONS)
    for name in _OPTIONS:
        if name in infer.parameters:
            setattr(request, name, number_parameter(name, infer.parameters[name]))

    inputs = inputs_by_name(infer, field_count=1)
    ids = specimen_ids(*inputs.pop(SPECIMEN_ID)) if SPECIMEN_ID in inputs else [""]
    tensor, raw = inputs.pop(IMAGE, (None, None))
    is_one_file = tensor and tensor.datatype == "BYTES" and tensor.shape[:] in ([1], [1, 1])
    if not tensor or not is_one_file or inputs or len(ids) != 1:
        raise InputError(
            f"{task.name} takes one image in a call: send its JPEG, PNG or TIFF file as a BYTES "
            f"tensor named {IMAGE!r}, with the shape [1]."
        )
    tensors.text_parameters(tensor, allowed=())
    (image,) = tensors.elements(tensor, raw)
    # JSON can hold a file only as base64, which no image file could itself be mistaken for.
    if image.isascii():
        with suppress(ValueError):
            image = decode_base64(image.decode())
    request.image, request.id = image, ids[0]
    return request


def detection_outputs(outputs: tuple[str, ...], found: pb.DetectResponse) -> list[bytes]:
    """Returns the raw contents of each of the named output tensors."""
    boxes, corners = found.detection.boxes, []
    for box in boxes:
        corners += [box.x0, box.y0, box.x1, box.y1]
    contents = {
        "boxes": tensors.raw_floats(corners),
        "scores": tensors.raw_floats([box.score for box in boxes]),
        "labels": b"".join(tensors.raw_text(box.label) for box in boxes),
        "refusal": tensors.raw_text(found.refusal.message),
    }
    return [contents[name] for name in outputs]


def detection_parameters(outputs: tuple[str, ...], found: pb.DetectResponse) -> dict[str, float]:
    """Returns an image's own response parameters.

    Raises `InputError` if the image was refused and the caller did not ask for `refusal`.
    """
    if not found.HasField("refusal"):
        return {"threshold": found.detection.threshold}
    if "refusal" not in outputs:
        # An answer with no boxes would read as a clean field.
        raise InputError(f"The image was refused. {found.refusal.message}")
    return {}
