"""Scales an image to 8 bits a sample, from as many bits as its camera used.

A camera of 10, 12 or 14 bits often writes its samples unscaled into a 16-bit file. Such a file
is nearly black if it is taken at its word.
"""

import re
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import PLANAR_CONFIGURATION, TiffImageFile

from labwatt.core.arrays import Integers

_CAMERA_BITS = (8, 10, 12, 14, 16)
# These are Pillow's names for 16-bit colour in big-endian, little-endian and native byte order.
_SIXTEEN_BIT_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")


def load_with_eight_bits(open_image: Callable[[], ImageFile]) -> Image.Image:
    """Returns the upright pixels of the PNG or TIFF that `open_image` opens, with 8-bit samples."""
    image = open_image()
    has_low_bytes = _is_sixteen_bit_colour(image)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I;16"):
        return _scaled(np.asarray(image))
    if not has_low_bytes:
        return image
    # Pillow keeps only the high byte of each colour sample.
    high = np.asarray(image, np.uint16)[..., :3] << 8
    if _bits_used(high) == 16:
        return image
    scaled = _scaled(high | np.asarray(_low_bytes(open_image()))[..., :3])
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled


def _bits_used(samples: Integers) -> int:
    brightest = int(samples.max())
    return next(bits for bits in _CAMERA_BITS if brightest < 2**bits)


def _scaled(samples: Integers) -> Image.Image:
    return Image.fromarray((samples >> (_bits_used(samples) - 8)).astype(np.uint8))


def _is_sixteen_bit_colour(image: ImageFile) -> bool:
    if isinstance(image, TiffImageFile) and image.tag_v2.get(PLANAR_CONFIGURATION, 1) != 1:
        return False  # Pillow has no way to give the low bytes of separate colour planes.
    return bool(_SIXTEEN_BIT_COLOUR.fullmatch(_decoder_arguments(image.tile[0].args)[0]))


def _low_bytes(image: ImageFile) -> Image.Image:
    """Has Pillow decode with the byte order reversed, so that it keeps the other byte."""
    for index, tile in enumerate(image.tile):
        raw_mode, *others = _decoder_arguments(tile.args)
        reversed_mode = raw_mode[:-1] + ("L" if raw_mode.endswith("B") else "B")
        image.tile[index] = tile._replace(args=(reversed_mode, *others))
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _decoder_arguments(arguments: tuple[str, ...] | str | None) -> tuple[str, ...]:
    """The first is the raw mode. Pillow gives a PNG's by itself, and a TIFF's in a tuple."""
    return arguments if isinstance(arguments, tuple) else (arguments or "",)
