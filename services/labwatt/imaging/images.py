"""Turns a JPEG, PNG or TIFF into upright RGB at the size that is needed, or refuses it."""

import io
import math
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageStat
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from labwatt.imaging.damage import is_tiff_damaged, tiff_blocks
from labwatt.imaging.jpeg import JPEG_END, UncheckableJpegError, decode_jpeg
from labwatt.lab.refusal import Refusal, RefusalCode

MAX_BYTES = 30_000_000
MAX_PIXELS = 64_000_000
MAX_SEARCHED_PIXELS = 16_000_000  # after shrinking: this bounds the network's time
MIN_SEARCHED_SIDE = 16

_READ = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff"}
# Listed so that they are refused, and not left out of a slide in silence.
_SUFFIXES = _READ | {".bmp", ".gif", ".heic", ".webp"}
_JPEG_FILLER = (128, 128, 128)
SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that swap width and height
# Pillow has no single exception for a malformed file.
_MALFORMED = (OSError, SyntaxError, ValueError, EOFError, TypeError, LookupError, struct.error)


@dataclass(frozen=True)
class Picture:
    """A shrunken image, and the width and height that it had."""

    rgb: Image.Image
    full_size: tuple[int, int]

    @property
    def shrink(self) -> tuple[float, float]:
        return self.full_size[0] / self.rgb.width, self.full_size[1] / self.rgb.height


def image_files(folder: Path) -> list[Path]:
    """Every image under a folder, but for hidden ones such as thumbnails."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_image(path: Path) -> bytes:
    """Raises `Refusal`, without reading it, for a file past the limit."""
    _check_length(path.stat().st_size)
    return path.read_bytes()


def decode(content: bytes, shrink: float) -> Picture:
    """Raises `Refusal`. Limits and truncation are judged before any pixel is decoded."""
    return _checked_picture(content, shrink, min(MAX_PIXELS, MAX_SEARCHED_PIXELS * shrink**2))


def decode_whole(content: bytes) -> Image.Image:
    """For people to look at."""
    return _checked_picture(content, 1, MAX_PIXELS).rgb


def exif_orientation(content: bytes) -> int:
    """How an image that `decode` accepts is stored, as EXIF numbers it: 1 is upright."""
    orientation = _open(io.BytesIO(content)).getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def _checked_picture(content: bytes, shrink: float, most_pixels: float) -> Picture:
    _check_length(len(content))
    try:
        _check_whole(content, shrink, most_pixels)
        return _decode(content, shrink)
    except Image.DecompressionBombError:
        raise _too_many_pixels(most_pixels) from None
    except _MALFORMED:
        raise _unreadable("is damaged, or not a JPEG, PNG or TIFF: copy or save it again") from None


def _check_length(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        message = f"The image is over {MAX_BYTES // 10**6} MB: compress it, or send it in parts."
        raise Refusal(RefusalCode.TOO_LARGE, "", message)


def _open(file: io.BytesIO) -> Image.Image:
    return Image.open(file, formats=("JPEG", "PNG", "TIFF"))


def _check_whole(content: bytes, shrink: float, most_pixels: float) -> None:
    file = io.BytesIO(content)
    image = _open(file)
    if image.width * image.height > most_pixels:
        raise _too_many_pixels(most_pixels)
    if min(image.size) < MIN_SEARCHED_SIDE * shrink:
        message = "The image is too small to hold an object: send the whole field."
        raise Refusal(RefusalCode.UNSUITABLE_IMAGE, "", message)
    if isinstance(image, TiffImageFile):
        if image.is_animated:
            raise _unreadable("has several pages: send each field by itself")
        whole = max(block.stop for block in tiff_blocks(image)) <= len(content)
        if whole and is_tiff_damaged(content, image):
            raise _unreadable("is damaged: copy or send it again")
    elif image.format == "PNG":
        whole = b"IEND" in content
        if whole:
            image.verify()
    else:  # Pillow stopped where the pixels start, past any thumbnail and its own end mark
        whole = content.find(JPEG_END, file.tell()) >= 0
    if not whole:
        raise _truncated()


def _decode(content: bytes, shrink: float) -> Picture:
    image = _open(io.BytesIO(content))
    if isinstance(image, JpegImageFile):
        width, height = image.size
        if image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS:
            width, height = height, width
        image = _upright_jpeg(content, image, shrink)
    else:
        _check_last_row(image)
        ImageOps.exif_transpose(image, in_place=True)
        width, height = image.size
    size = math.ceil(width / shrink), math.ceil(height / shrink)
    rgb = _as_rgb(image).resize(size, Image.Resampling.BICUBIC, reducing_gap=1)
    return Picture(rgb, (width, height))


def _upright_jpeg(content: bytes, header: JpegImageFile, shrink: float) -> Image.Image:
    """Decodes at a half, a quarter or an eighth of the size where that is enough."""
    header.draft("RGB", (int(header.width / shrink), int(header.height / shrink)))
    try:
        image = decode_jpeg(content, header)
    except UncheckableJpegError:
        raise _unreadable("has an unusual chroma subsampling: save it as a PNG") from None
    except ValueError:
        raise _unreadable("is damaged or cut short: copy or send it again") from None
    _check_last_row(image)
    image.info = header.info
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _check_last_row(image: Image.Image) -> None:
    """Another program may have filled in what a JPEG had lost, and saved it in any format."""
    last_row = image.crop((0, image.height - 1, *image.size)).convert("RGB")
    if last_row.getcolors(1) == [(image.width, _JPEG_FILLER)]:
        raise _truncated()


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise _unreadable("has signed or 32-bit samples: save it with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip these at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    # What lies under a transparent pixel was not meant to be seen: make it plain background.
    rgba = image.convert("RGBA")
    rgb, hidden = rgba.convert("RGB"), rgba.getchannel("A").point([255] + [0] * 255)
    median = ImageStat.Stat(rgb, ImageOps.invert(hidden)).median
    rgb.paste(tuple(median), mask=hidden)
    return rgb


def _too_many_pixels(most: float) -> Refusal:
    message = f"The image is over {most / 1e6:.3g} megapixels: send it in parts."
    return Refusal(RefusalCode.TOO_LARGE, "", message)


def _truncated() -> Refusal:
    return _unreadable("is cut short: copy or send it again")


def _unreadable(problem: str) -> Refusal:
    return Refusal(RefusalCode.UNREADABLE_IMAGE, "", f"The image {problem}.")
