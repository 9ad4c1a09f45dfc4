"""Draws boxes on microscope images, and embeds images in pages."""

import base64
import io
from collections.abc import Sequence

from PIL import Image, ImageDraw

# These can be told apart with any colour vision, and from Ziehl-Neelsen and Giemsa stains.
FOUND, MISSED, FALSE_ALARM = "#00e5a8", "#ffffff", "#ffb000"

_PIXELS_PER_LINE_WIDTH = 400
_RIM = "#000000"


def draw_box(image: Image.Image, corners: Sequence[float], colour: str, caption: str = "") -> None:
    """Draws a box with a dark rim, just outside `corners`.

    The rim makes it visible on any stain, and being outside, it hides nothing of the object.
    """
    pen, width = ImageDraw.Draw(image), max(1, round(max(image.size) / _PIXELS_PER_LINE_WIDTH))
    x0, y0, x1, y1 = corners
    for reach, thickness, ink in ((width + 1, width + 2, _RIM), (width, width, colour)):
        pen.rectangle((x0 - reach, y0 - reach, x1 + reach, y1 + reach), None, ink, thickness)
    if caption:
        size = 6 + 4 * width
        top = y0 - size - 2 * width - 2
        place = x0 - width, top if top >= 0 else y1 + 2 * width
        pen.text(place, caption, colour, font_size=size, stroke_width=2, stroke_fill=_RIM)


def data_uri(image: Image.Image) -> str:
    """Returns the image as a JPEG in a `data:` URI."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=88, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
