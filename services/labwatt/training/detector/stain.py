"""Learns what the training fields look like, and draws a check image in their colours."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from labwatt.bundle.image import ImageSpec
from labwatt.imaging.appearance import Appearance
from labwatt.imaging.limits import Stain
from labwatt.imaging.suitability import LEAST_FINE_DETAIL
from labwatt.training.detector.architecture import OBJECT_PIXELS

_OUTLIERS = 0.02  # This share of the training fields may be poor without loosening a limit.
_MARGIN = 0.5  # A field may have this share of the least that the training fields had.
_FOCUS_MARGIN = 0.8  # Objects vanish before a blur has halved the focus.
_FINE_DETAIL_MARGIN = 0.6
_SHARE_MARGIN = 0.15  # This much more of a field may be hidden than in the training fields.
_PALETTE_SIZE = 128
_LEAST_TOLERANCE = 0.15  # This is about a sixth more or less of one colour in the background.
_TOLERANCE_MARGIN = 1.25
_PIXELS_PER_BLOT = 3000


def learn_stain(fields: Sequence[Appearance]) -> Stain:
    """Returns limits of light, colour and detail that accept these fields and others like them."""
    hues = np.array([field.hues for field in fields], float)
    # Each colour added is the farthest from those so far, so rare slides get theirs.
    palette, distances = [], np.full(len(hues), np.inf)
    for _ in range(min(_PALETTE_SIZE, len(hues))):
        palette.append(hues[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(hues - palette[-1], axis=1))
    # A new field should lie about as near to the palette as these lie to each other.
    to_nearest = [np.partition(np.linalg.norm(hues - own, axis=1), 1)[1] for own in hues]
    reach = np.quantile(to_nearest, 1 - _OUTLIERS) + distances.max()
    fine_detail = _least([field.texture.fine_detail for field in fields], _FINE_DETAIL_MARGIN)
    return Stain(
        least_brightness=_least([field.brightness for field in fields]),
        least_structure=_least([field.structure for field in fields]),
        least_sharpness=_least([field.sharpness for field in fields]),
        least_focus=_least([field.focus for field in fields], _FOCUS_MARGIN),
        least_colourfulness=_least([field.colourfulness for field in fields]),
        palette=tuple(tuple(colour.round(3)) for colour in palette),
        tolerance=max(_LEAST_TOLERANCE, _TOLERANCE_MARGIN * reach),
        most_rim_share=_most_share([field.rim_share for field in fields]),
        most_void_share=_most_share([field.void_share for field in fields]),
        least_contrast=_least([field.texture.contrast for field in fields]),
        # Sharper training does not raise this limit, since a mild blur may cost no objects.
        least_fine_detail=min(fine_detail, LEAST_FINE_DETAIL),
    )


def _most_share(shares: list[float]) -> float:
    return float(np.quantile(shares, 1 - _OUTLIERS)) + _SHARE_MARGIN


def _least(values: list[float], margin: float = _MARGIN) -> float:
    return margin * float(np.quantile(values, _OUTLIERS))


def draw_check_image(spec: ImageSpec, like: Appearance) -> bytes:
    """Returns a JPEG of blots and streaks with a little noise, of the size of a training image.

    A bundle stores it to check a device with. It is drawn so that it shows no patient's smear.
    """
    rng = np.random.default_rng(0)
    size = spec.width_pixels, spec.height_pixels
    image = Image.new("RGB", size, tuple(like.background.astype(int)))
    pen, reach = ImageDraw.Draw(image), OBJECT_PIXELS * spec.shrink
    for _ in range(int(size[0] * size[1] / spec.shrink**2 / _PIXELS_PER_BLOT) + 1):
        start = rng.random(2) * size
        colour = np.clip(like.stain * rng.uniform(0.7, 1.4, 3), 0, 255).astype(int)
        ends = [*start, *(start + rng.uniform(-reach, reach, 2))]
        pen.line(ends, tuple(colour), width=int(reach * rng.uniform(0.1, 0.5)) + 1)
    blurred = np.asarray(image.filter(ImageFilter.BoxBlur(spec.shrink)))
    noisy = np.clip(blurred + rng.normal(0, 2, (size[1], size[0], 1)), 0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(noisy).save(file, "JPEG")
    return file.getvalue()
