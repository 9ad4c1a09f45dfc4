"""A microscope field with a detector's hits, misses and false alarms, as pages show it."""

import numpy as np
from PIL import Image

from labwatt.evaluation.detection import MISSED, match
from labwatt.imaging.boxes import Boxes
from labwatt.reports import drawing

_PICTURE_PIXELS = 900


class MarkedField:
    """Sorts what was found in a field by whether it is truly there. Boxes are in `rgb`'s pixels."""

    def __init__(self, name: str, rgb: Image.Image | None, truth: Boxes, found: Boxes) -> None:
        claims = match(found, truth)
        self.name = name
        # An image that cannot be decoded has no pixels.
        self.rgb = rgb
        self.hits, self.false_alarms = found[claims != MISSED], found[claims == MISSED]
        self.misses = truth[~np.isin(np.arange(len(truth)), claims)]

    @property
    def errors(self) -> int:
        """The number of misses and false alarms together."""
        return len(self.misses) + len(self.false_alarms)

    def picture(self) -> str:
        """Returns the field with its boxes drawn, as a `data:` URI."""
        assert self.rgb is not None
        image = self.rgb.copy()
        image.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
        zoom = image.width / self.rgb.width
        for boxes, colour, caption in (
            (self.hits, drawing.FOUND, ""),
            (self.misses, drawing.MISSED, "missed"),
            (self.false_alarms, drawing.FALSE_ALARM, "false"),
        ):
            for corners in (boxes.corners * zoom).tolist():
                drawing.draw_box(image, corners, colour, caption)
        return drawing.data_uri(image)
