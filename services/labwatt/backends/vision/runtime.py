"""The runtime of the `vision` backend, which turns an image's file into boxes."""

import logging

import numpy as np

from labwatt.backends.runtime import Output
from labwatt.backends.vision import picking
from labwatt.backends.vision.devices import CPU, devices_to_try, why_npu_is_unseen
from labwatt.backends.vision.scale import check_scale
from labwatt.backends.vision.scanner import Scanner
from labwatt.bundle.image import STEP_SETTING, ImageSpec
from labwatt.bundle.model import Model, Tensors
from labwatt.core.arrays import Floats32
from labwatt.core.errors import BundleError, ModelError, drop_traceback
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.images import decode
from labwatt.imaging.suitability import check_suitable
from labwatt.lab.refusal import Refusal, RefusalCode

# This is a root mean square of logits. It allows for 16-bit arithmetic, but not a wrong kernel.
CHECK_TOLERANCE = 0.1
_CHECK_SPACING = 4

_log = logging.getLogger(__name__)


class VisionRuntime:
    """Decodes an image, checks its quality, and finds its objects.

    It takes the tensors `image` (the file's bytes) and optionally `scale` and `threshold`, and
    gives `corners`, `classes`, `scores` and `size`. A bundle's check image is drawn and need not
    look stained, so it comes with a tensor `synthetic`, which skips the quality check.
    """

    def __init__(self, model: Model, spec: ImageSpec, device: str | None = None) -> None:
        self._spec = spec
        self._threshold = model.card.cutoff
        self.device_problem = ""
        *preferred, last = devices_to_try(device)
        reason = "" if device else why_npu_is_unseen()
        for choice in preferred:
            try:
                self._scanner = _checked_scanner(model, spec, choice)
                return
            except (BundleError, ModelError) as error:
                reason = str(error)
        self._scanner = _checked_scanner(model, spec, last)
        if reason:
            self.device_problem = f"A detector runs on the CPU. {reason}"
            _log.warning("Not using the NPU", extra={"model": model.card.name, "problem": reason})

    def run(self, tensors: Tensors, explain: bool = False) -> Output:
        """Returns the boxes of one image, or an output that holds its refusal."""
        try:
            return self._detect(tensors)
        except Refusal as refusal:
            drop_traceback(refusal)
            return Output({}, self._scanner.device, {0: refusal})

    def _detect(self, tensors: Tensors) -> Output:
        scale, threshold = tensors.get("scale", 1), tensors.get("threshold", self._threshold)
        content = tensors["image"].tobytes()
        picture = decode(content, self._spec.shrink * np.asarray(scale).item())
        appearance = appearance_of(picture.rgb)
        if "synthetic" not in tensors:
            if "scale" not in tensors:
                check_scale(content, picture.full_size, appearance, self._spec)
            check_suitable(appearance, self._spec)
        scan = self._scanner.scan(picture.rgb, appearance.background)
        if not np.isfinite(scan.outputs).all():
            raise ModelError(f"The detector failed on {self._scanner.device}: try --device CPU.")
        peaks = picking.peaks(scan, np.asarray(threshold).item())
        if len(peaks) > picking.MAX_BOXES:
            message = (
                f"The image has over {picking.MAX_BOXES} candidates: raise the threshold, or send "
                "it in parts."
            )
            raise Refusal(RefusalCode.TOO_LARGE, "", message)
        boxes = picking.suppress(peaks).scaled(*picture.shrink).within(*picture.full_size)
        found: Tensors = {
            "corners": boxes.corners,
            "classes": boxes.classes,
            "scores": boxes.scores,
            "size": np.array(picture.full_size),
        }
        device = self._scanner.device
        return Output(found, device, device_seconds=0 if device == CPU else scan.device_seconds)


def check_outputs(scanner: Scanner, spec: ImageSpec, check_image: bytes) -> Floats32:
    """Returns a sample of the network's raw outputs for a bundle's check image.

    Unlike boxes, these show that a device computes wrongly even where nothing is found.
    """
    rgb = decode(check_image, spec.shrink).rgb
    scan = scanner.scan(rgb, appearance_of(rgb).background)
    return scan.outputs[:, ::_CHECK_SPACING, ::_CHECK_SPACING]


def _checked_scanner(model: Model, spec: ImageSpec, device: str) -> Scanner:
    scanner = Scanner(model.graph, spec, int(str(model.card.settings[STEP_SETTING])), device)
    outputs = check_outputs(scanner, spec, model.check_inputs["image"].tobytes())
    errors = np.sqrt(np.square(outputs - model.check_outputs["outputs"]).mean(axis=(1, 2)))
    if not errors.max() <= CHECK_TOLERANCE:
        fix = "train it again with this release" if device == CPU else "use --device CPU"
        raise BundleError(
            f"{model.card.name} gives other answers for its check image on {device} than where it "
            f"was trained: {fix}."
        )
    return scanner
