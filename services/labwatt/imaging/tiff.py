"""Finds a TIFF's main page, and the damage in it that Pillow would paint over without a word."""

import math
import zlib
from itertools import islice

import numpy as np
import simplejpeg
from PIL import ExifTags, ImageSequence
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    IMAGELENGTH,
    IMAGEWIDTH,
    JPEGTABLES,
    PLANAR_CONFIGURATION,
    SAMPLESPERPIXEL,
    STRIPBYTECOUNTS,
    STRIPOFFSETS,
    TILEBYTECOUNTS,
    TILELENGTH,
    TILEOFFSETS,
    TILEWIDTH,
    TiffImageFile,
)

from labwatt.imaging.jpeg import JPEG_END, JPEG_START

_MOST_PAGES = 16
_PREVIEW_OR_MASK = 0b101  # These bits of NewSubfileType mark a page that is no image of its own.
_LEAST_LOST_BYTES = 2048
_MOST_BLACK_SHARE = 0.01


def seek_main_page(image: TiffImageFile) -> bool:
    """Turns to the largest page, and returns whether all the others are only previews of it.

    Thumbnails and the levels of a pyramid are marked as previews, or are at most half as large.
    """
    sides, is_marked = [], []
    for page in islice(ImageSequence.Iterator(image), _MOST_PAGES + 1):
        sides.append(max(page.size))
        is_marked.append(bool(image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK))
    main = sides.index(max(sides))
    image.seek(main)
    for index, side in enumerate(sides):
        if index != main and not is_marked[index] and side > math.ceil(sides[main] / 2):
            return False
    return len(sides) <= _MOST_PAGES


def check_tiff(content: bytes, image: TiffImageFile) -> None:
    """Raises `ValueError` if the current page is cut short, damaged, or would be misread."""
    has_planes = image.tag_v2.get(PLANAR_CONFIGURATION, 1) != 1 and len(image.getbands()) > 1
    if has_planes and image.info["compression"] == "raw" and image.tag_v2[BITSPERSAMPLE][0] > 8:
        raise ValueError("Pillow would read these colour planes as if they had 8 bits.")
    starts = image.tag_v2.get(STRIPOFFSETS) or image.tag_v2[TILEOFFSETS]
    lengths = image.tag_v2.get(STRIPBYTECOUNTS) or image.tag_v2[TILEBYTECOUNTS]
    blocks = []
    for start, length in zip(starts, lengths, strict=True):
        if start + length > len(content):
            raise ValueError("A strip or tile runs past the end of the file.")
        blocks.append(content[start : start + length])
    if _is_damaged(blocks, image):
        raise ValueError("A strip or tile is damaged.")


def _is_damaged(blocks: list[bytes], image: TiffImageFile) -> bool:
    """Looks for the damage that libtiff decodes without an error. It does report damaged LZW."""
    tags = image.tag_v2
    compression, row_bytes = image.info["compression"], _row_bytes(image)
    if compression == "raw":
        return _has_zeroed_run(b"".join(blocks), row_bytes)
    if compression == "packbits":
        return any(_unpacked_length(block) % row_bytes for block in blocks)
    if compression in ("tiff_adobe_deflate", "tiff_deflate"):
        most_bytes = row_bytes * tags.get(TILELENGTH, tags[IMAGELENGTH])
        return not all(_inflates(block, most_bytes) for block in blocks)
    if compression == "jpeg":
        return not all(_is_sound_jpeg(block, tags.get(JPEGTABLES, b"")) for block in blocks)
    return False


def _row_bytes(image: TiffImageFile) -> int:
    """Returns the length of one row of a strip or a tile, once it is decompressed."""
    tags = image.tag_v2
    samples = tags.get(SAMPLESPERPIXEL, 1) if tags.get(PLANAR_CONFIGURATION, 1) == 1 else 1
    bits = tags.get(TILEWIDTH, tags[IMAGEWIDTH]) * samples * tags.get(BITSPERSAMPLE, (1,))[0]
    return max(math.ceil(bits / 8), 1)


def _unpacked_length(packed: bytes) -> int:
    """In PackBits, a byte under 128 leads literal bytes, and one over 128 a byte to repeat."""
    place = length = 0
    while place < len(packed) - 1:
        lead = packed[place]
        if lead < 128:
            length, place = length + lead + 1, place + lead + 2
        elif lead > 128:
            length, place = length + 257 - lead, place + 2
        else:
            place += 1
    return length


def _inflates(block: bytes, most_bytes: int) -> bool:
    """libtiff stops when it has enough pixels, which is before the checksum."""
    inflater = zlib.decompressobj()
    try:
        inflater.decompress(block, 2 * most_bytes)  # A writer may pad the last strip.
    except zlib.error:
        return False
    return inflater.eof


def _is_sound_jpeg(block: bytes, tables: bytes) -> bool:
    whole = tables.removesuffix(JPEG_END) + block.removeprefix(JPEG_START) if tables else block
    try:
        simplejpeg.decode_jpeg(whole, min_width=1, min_height=1, strict=True)
    except ValueError:
        return False
    return True


def _has_zeroed_run(samples: bytes, row_bytes: int) -> bool:
    """Returns whether black starts in the middle of a row, under a row that has none, and runs on.

    Plain pixels have no checksum. A black border starts with its row, and a scale bar is short.
    """
    lost = bytes(max(_LEAST_LOST_BYTES, row_bytes // 2))
    start = samples.find(lost)
    if start < row_bytes:
        return False
    above = np.frombuffer(samples[start - row_bytes : start], np.uint8)
    return start % row_bytes != 0 and bool((above == 0).mean() < _MOST_BLACK_SHARE)
