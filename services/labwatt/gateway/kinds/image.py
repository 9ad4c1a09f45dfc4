"""Image tasks: a microscope field in, boxes out. The backend decodes the image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.backends.runtime import Output
from labwatt.bundle.image import MAX_SCALE, MIN_SCALE, ImageSpec
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.core.errors import InputError
from labwatt.gateway.kinds.kind import Conclusion, Reading, TaskKind, TaskRequest
from labwatt.service.refusals import refusal_message
from labwatt_client.stubs import diagnostics_pb2 as pb

# The gateway only copies an image, and digests it for the audit log.
_SECONDS_PER_BYTE = 1e-9


@dataclass(slots=True, kw_only=True)
class _ImageReading(Reading):
    # The caller's own score threshold, if they gave one.
    threshold: float | None


@dataclass(slots=True)
class _ImageConclusion(Conclusion):
    classes: Sequence[str]
    output: Output

    def to_response(self) -> pb.DetectResponse:
        response = pb.DetectResponse(id=self.reading.ids[0], device=self.output.device)
        if refusal := self.reading.findings.refusals.get(0):
            response.refusal.CopyFrom(refusal_message(refusal))
            return response
        found = {name: tensor.tolist() for name, tensor in self.output.tensors.items()}
        detection = response.detection
        detection.threshold = self.cutoff or 0
        detection.width_pixels, detection.height_pixels = found["size"]
        boxes = zip(found["corners"], found["classes"], found["scores"], strict=True)
        for (x0, y0, x1, y1), index, score in boxes:
            detection.boxes.add(label=self.classes[index], score=score, x0=x0, y0=y0, x1=x1, y1=y1)
        return response


class ImageKind(TaskKind):
    """Passes an encoded image to the backend, and labels the boxes that come back."""

    is_always_bulk = True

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
        threshold = request.threshold if request.HasField("threshold") else None
        if threshold is not None:
            if not 0 <= threshold <= 1:
                raise InputError("The threshold is a score: give a number from 0 to 1.")
            tensors["threshold"] = np.array([threshold])
        if request.HasField("scale"):
            if not MIN_SCALE <= request.scale <= MAX_SCALE:
                raise InputError(
                    "The scale is how many times as large objects appear as in training: give a "
                    f"number from {MIN_SCALE:g} to {MAX_SCALE:g}."
                )
            tensors["scale"] = np.array([request.scale])
        return _ImageReading([request.id], [image], tensors, model_rows=1, threshold=threshold)

    def conclude(self, reading: Reading, output: Output, model: ModelCard) -> Conclusion:
        assert isinstance(reading, _ImageReading)
        threshold = (model.cutoff or 0) if reading.threshold is None else reading.threshold
        summary = best_score = None
        if not reading.findings.refusals:
            found = output.tensors["classes"].tolist()
            counts = [f"{found.count(index)} {label}" for index, label in enumerate(self._labels)]
            summary = ", ".join(counts)
            best_score = max(output.tensors["scores"].tolist(), default=None)
        return _ImageConclusion(reading, threshold, [summary], [best_score], self._labels, output)


def _detect_request(request: TaskRequest) -> pb.DetectRequest:
    if not isinstance(request, pb.DetectRequest):
        raise InputError("This task takes images: call Detect, or run `labwatt detect`.")
    return request
