"""Turns a JPEG, PNG or TIFF into upright RGB at the size that is needed, or refuses it."""

import io
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image, ImageOps, ImageStat
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from labwatt.imaging.bit_depth import load_with_eight_bits
from labwatt.imaging.jpeg import decode_jpeg
from labwatt.imaging.tiff import check_tiff, seek_main_page
from labwatt.lab.refusal import Refusal, RefusalCode

MAX_BYTES = 30_000_000
MAX_PIXELS = 64_000_000
MAX_SEARCHED_PIXELS = 16_000_000  # This applies after shrinking, and bounds the network's time.
MIN_SEARCHED_SIDE = 16
SIDEWAYS = (5, 6, 7, 8)  # These EXIF orientations swap width and height.

_READABLE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff"}
# The other formats are listed so that they are refused, and not left out of a slide in silence.
_SUFFIXES = _READABLE_SUFFIXES | {".bmp", ".gif", ".heic", ".webp"}
_JPEG_FILLER = (128, 128, 128)
# Pillow has no single exception for a malformed file.
_MALFORMED = (OSError, SyntaxError, ValueError, EOFError, TypeError, LookupError, struct.error)


@dataclass(frozen=True)
class Picture:
    """A shrunken image, and the width and height that it had before it was shrunk."""

    rgb: Image.Image
    full_size: tuple[int, int]

    @property
    def shrink(self) -> tuple[float, float]:
        """How many times smaller the image has become, across and down."""
        return self.full_size[0] / self.rgb.width, self.full_size[1] / self.rgb.height


def image_files(folder: Path) -> list[Path]:
    """Returns every image under a folder, in order of path, except hidden ones."""
    images = []
    for path in folder.rglob("*"):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _SUFFIXES and not is_hidden and path.is_file():
            images.append(path)
    return sorted(images)


def read_image(path: Path) -> bytes:
    """Returns a file's bytes, or raises `Refusal` without reading a file that is too large."""
    _check_length(path.stat().st_size)
    return path.read_bytes()


def decode(content: bytes, shrink: float) -> Picture:
    """Returns the image upright and `shrink` times smaller, or raises `Refusal`.

    A file that is too large or cut short is refused before any pixel is decoded.
    """
    return _checked_picture(content, shrink, min(MAX_PIXELS, MAX_SEARCHED_PIXELS * shrink**2))


def decode_whole(content: bytes) -> Image.Image:
    """Returns the image upright and at its full size, for people to look at."""
    return _checked_picture(content, 1, MAX_PIXELS).rgb


def exif_orientation(content: bytes) -> int:
    """Returns how an image that `decode` accepts is stored, as EXIF numbers it: 1 is upright."""
    orientation = _open(content).getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def upright_size(content: bytes) -> tuple[int, int]:
    """Returns an image's width and height after its EXIF rotation, or raises `Refusal`."""
    with _refusing_malformed(MAX_PIXELS):
        return _upright_size(_open(content))


def _checked_picture(content: bytes, shrink: float, most_pixels: float) -> Picture:
    _check_length(len(content))
    with _refusing_malformed(most_pixels):
        header = _open(content)
        _check_size(header, shrink, most_pixels)
        image, (width, height) = _decode_upright(content, header, shrink)
        _check_last_row(image)
        size = math.ceil(width / shrink), math.ceil(height / shrink)
        rgb = _as_rgb(image)
        if rgb.size != size:  # Pillow would copy an image that has the size already.
            rgb = rgb.resize(size, Image.Resampling.BICUBIC, reducing_gap=1)
    return Picture(rgb, (width, height))


@contextmanager
def _refusing_malformed(most_pixels: float) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise _too_many_pixels(most_pixels) from None
    except _MALFORMED:
        raise _unreadable(
            "is damaged, cut short, or not an ordinary JPEG, PNG or TIFF: copy it again, or save "
            "it as a PNG"
        ) from None


def _open(content: bytes) -> ImageFile:
    """Reads only the header."""
    image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "TIFF"))
    if isinstance(image, TiffImageFile) and not seek_main_page(image):
        raise _unreadable("has several pages: send each field by itself")
    return image


def _upright_size(header: ImageFile) -> tuple[int, int]:
    is_sideways = header.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
    if is_sideways and not isinstance(header, TiffImageFile):  # Pillow turns a TIFF by itself.
        return header.height, header.width
    return header.size


def _decode_upright(
    content: bytes, header: ImageFile, shrink: float
) -> tuple[Image.Image, tuple[int, int]]:
    """Returns the pixels, which for a JPEG may be partly shrunk already, and their full size."""
    if isinstance(header, JpegImageFile):
        full_size = _upright_size(header)
        image = decode_jpeg(content, header, shrink)
        ImageOps.exif_transpose(image, in_place=True)
        return image, full_size
    if isinstance(header, TiffImageFile):
        check_tiff(content, header)
    else:
        header.verify()  # This tests a PNG's checksums, after which it must be opened again.
    if header.mode in ("I", "F"):
        raise _unreadable("has signed or 32-bit samples: save it with 8 or 16 bits")
    image = load_with_eight_bits(lambda: _open(content))
    return image, image.size


def _as_rgb(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    # What lies under a transparent pixel was not meant to be seen, so it becomes background.
    rgba = image.convert("RGBA")
    rgb, hidden = rgba.convert("RGB"), rgba.getchannel("A").point([255] + [0] * 255)
    median = ImageStat.Stat(rgb, ImageOps.invert(hidden)).median
    rgb.paste(tuple(median), mask=hidden)
    return rgb


def _check_length(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        message = f"The image is over {MAX_BYTES // 10**6} MB: compress it, or send it in parts."
        raise Refusal(RefusalCode.TOO_LARGE, "", message)


def _check_size(header: ImageFile, shrink: float, most_pixels: float) -> None:
    if header.width * header.height > most_pixels:
        raise _too_many_pixels(most_pixels)
    if min(header.size) < MIN_SEARCHED_SIDE * shrink:
        message = "The image is too small to hold an object: send the whole field."
        raise Refusal(RefusalCode.UNSUITABLE_IMAGE, "", message)


def _check_last_row(image: Image.Image) -> None:
    """Another program may have filled in what a JPEG had lost, and saved it in any format."""
    last_row = image.crop((0, image.height - 1, *image.size)).convert("RGB")
    if last_row.getcolors(1) == [(image.width, _JPEG_FILLER)]:
        raise _unreadable("is cut short: copy or send it again")


def _too_many_pixels(most: float) -> Refusal:
    message = f"The image is over {most / 1e6:.3g} megapixels: send it in parts."
    return Refusal(RefusalCode.TOO_LARGE, "", message)


def _unreadable(problem: str) -> Refusal:
    return Refusal(RefusalCode.UNREADABLE_IMAGE, "", f"The image {problem}.")
