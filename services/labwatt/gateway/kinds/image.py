"""Image tasks: a microscope field in, boxes out. The backend decodes the image."""

import numpy as np

from labwatt.backends.runtime import Output
from labwatt.bundle.image import ImageSpec
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.core.errors import InputError
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskRequest
from labwatt.service.refusals import refusal_message
from labwatt_client.stubs import diagnostics_pb2 as pb

MIN_SCALE, MAX_SCALE = 0.125, 8.0
_SECONDS_PER_BYTE = 1e-9  # to copy it, and to digest it for the audit log


class ImageKind:
    def __init__(self, spec: ImageSpec) -> None:
        self._labels = spec.labels

    def describe(self) -> pb.Task:
        return pb.Task(classes=self._labels)

    def reading_seconds(self, request: TaskRequest) -> float:
        return len(_detect_request(request).image) * _SECONDS_PER_BYTE

    def read(self, request: TaskRequest) -> Reading:
        request = _detect_request(request)
        image = request.image
        tensors: Tensors = {"image": np.frombuffer(image, np.uint8)}
        if request.HasField("threshold"):
            if not 0 <= request.threshold <= 1:
                raise InputError("The threshold is a score: give a number from 0 to 1.")
            tensors["threshold"] = np.array([request.threshold])
        if request.HasField("scale"):
            if not MIN_SCALE <= request.scale <= MAX_SCALE:
                raise InputError(
                    "The scale is how many times as large objects appear as in training: give a "
                    f"number from {MIN_SCALE:g} to {MAX_SCALE:g}."
                )
            tensors["scale"] = np.array([request.scale])
        return Reading([request.id], [image], tensors, model_rows=1)

    def conclude(
        self, request: TaskRequest, reading: Reading, output: Output, model: ModelCard
    ) -> Conclusion:
        request = _detect_request(request)
        threshold = request.threshold if request.HasField("threshold") else model.cutoff or 0
        response = pb.DetectResponse(id=request.id, device=output.device)
        if refusal := reading.findings.refusals.get(0):
            response.refusal.CopyFrom(refusal_message(refusal))
            return Conclusion(response, threshold, [None], [None])
        (width, height), corners, classes, scores = (
            output.tensors[name].tolist() for name in ("size", "corners", "classes", "scores")
        )
        boxes = [
            pb.Box(label=self._labels[index], score=score, x0=x0, y0=y0, x1=x1, y1=y1)
            for (x0, y0, x1, y1), index, score in zip(corners, classes, scores, strict=True)
        ]
        response.detection.CopyFrom(
            pb.Detection(boxes=boxes, threshold=threshold, width_pixels=width, height_pixels=height)
        )
        counts = (f"{classes.count(index)} {label}" for index, label in enumerate(self._labels))
        return Conclusion(response, threshold, [", ".join(counts)], [max(scores, default=None)])


def _detect_request(request: TaskRequest) -> pb.DetectRequest:
    if not isinstance(request, pb.DetectRequest):
        raise InputError("This task takes images: call Detect, or run `labwatt detect`.")
    return request
