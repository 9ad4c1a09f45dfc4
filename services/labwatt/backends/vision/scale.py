"""Notices an image that shows a whole field at another resolution than the training images.

An image of an unfamiliar size may also be a crop or a mosaic, which needs no rescaling.
"""

import numpy as np

from labwatt.bundle.image import ImageSpec
from labwatt.imaging.appearance import Appearance, appearance_of
from labwatt.imaging.images import decode
from labwatt.imaging.limits import UsualField
from labwatt.imaging.suitability import problem_of
from labwatt.lab.refusal import Refusal, RefusalCode

_BEARABLE_SCALE = 1.3  # Training zooms its crops by nearly this much.


def check_scale(content: bytes, size: tuple[int, int], field: Appearance, spec: ImageSpec) -> None:
    """Raises `Refusal` if an image of an unfamiliar size looks more familiar once it is rescaled.

    `field` is how the image looks if its objects are taken to be as large as in training.
    """
    usual, side = spec.usual_field, max(size)
    if usual is None:
        return
    if usual.least_side_pixels / _BEARABLE_SCALE < side < usual.most_side_pixels * _BEARABLE_SCALE:
        return
    scale = side / max(spec.width_pixels, spec.height_pixels)
    try:
        rescaled = appearance_of(decode(content, spec.shrink * scale).rgb)
    except Refusal:  # The image is a narrow strip, so it cannot be a whole field.
        return
    if problem_of(rescaled, spec) is None and _distance(rescaled, usual) < _distance(field, usual):
        message = (
            "The image looks like a training field at another resolution: set the scale to "
            f"{scale:.3g}, or to 1 if its objects are as large as in training."
        )
        raise Refusal(RefusalCode.UNSUITABLE_IMAGE, "", message)


def _distance(field: Appearance, usual: UsualField) -> float:
    """Returns the Mahalanobis distance from the training fields."""
    return float(np.linalg.norm((field.profile - usual.profile) @ usual.whitening))
