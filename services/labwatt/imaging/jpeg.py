"""Decodes a JPEG strictly, since Pillow would paint over lost data without a word."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"

# This leaves out restart markers, which are part of a scan's data.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_SCAN, _JFIF = b"\xff\xda", b"\xff\xe0"
# Of the application segments, only JFIF's (E0) and Adobe's (EE) affect the pixels.
_METADATA = {bytes([0xFF, code]) for code in (*range(0xE1, 0xEE), 0xEF, 0xFE)}
_JFIF_NAME = b"JFIF\0"
_SEQUENTIAL_SCAN = b"\x00\x3f\x00"  # A scan's header ends so, unless the file is progressive.
_COEFFICIENTS = 64


@dataclass(frozen=True)
class _Segment:
    marker: bytes
    header: bytes
    data: bytes  # Only a scan has any.

    def __bytes__(self) -> bytes:
        length = (len(self.header) + 2).to_bytes(2, "big")
        return self.marker + length + self.header + self.data


def decode_jpeg(content: bytes, header: JpegImageFile, shrink: float) -> Image.Image:
    """Returns the pixels as they are stored, or raises `ValueError` if the data is corrupt.

    They are decoded at a half, a quarter or an eighth of their size where `shrink` allows it.
    """
    header.draft("RGB", (int(header.width / shrink), int(header.height / shrink)))
    is_progressive = bool(header.info.get("progressive"))
    segments = [_tidied(segment, is_progressive) for segment in _segments(content)]
    _check_scans(segments, header.layers)
    is_cmyk = header.mode == "CMYK"
    mode = "CMYK" if is_cmyk else "RGBX"  # RGBX is Pillow's own layout, which saves a copy.
    pixels = simplejpeg.decode_jpeg(
        b"".join([JPEG_START, *map(bytes, segments), JPEG_END]),
        mode,
        min_width=header.width,
        min_height=header.height,
        strict=True,
    )
    raw_mode = "CMYK;I" if is_cmyk else mode  # Adobe's programs store CMYK inverted.
    image = Image.frombuffer(mode, header.size, pixels.data, "raw", raw_mode, 0, 1)
    image.info = header.info
    return image


def _segments(content: bytes) -> Iterator[_Segment]:
    """Yields the first picture's segments, without metadata or the stray bytes between them."""
    found = _MARKER.search(content, len(JPEG_START))
    while found and found[0] != JPEG_END:
        marker, start = found[0], found.end()
        end = start + int.from_bytes(content[start : start + 2], "big")
        found = _MARKER.search(content, end)
        if found and marker not in _METADATA:
            data = content[end : found.start()] if marker == _SCAN else b""
            yield _Segment(marker, content[start + 2 : end], data)
    if not found:
        raise ValueError("The picture has no end mark.")


def _tidied(segment: _Segment, is_progressive: bool) -> _Segment:
    """Undoes the harmless habits of cameras that a strict decoder rejects.

    They are an unknown JFIF version, a wrong constant in a scan's header, and zeros as padding.
    """
    header = segment.header
    if segment.marker == _JFIF and header.startswith(_JFIF_NAME):
        return replace(segment, header=_JFIF_NAME + b"\x01" + header[len(_JFIF_NAME) + 1 :])
    if segment.marker != _SCAN:
        return segment
    if not is_progressive:
        header = header[: -len(_SEQUENTIAL_SCAN)] + _SEQUENTIAL_SCAN
    # The data's own last bytes may be zeros, and a decoder overlooks as few spare ones as this.
    return _Segment(_SCAN, header, segment.data[: len(segment.data.rstrip(b"\0")) + 2])


def _check_scans(segments: list[_Segment], component_count: int) -> None:
    """A progressive file that lacks whole scans decodes without a warning, to a blurred picture."""
    finished: set[tuple[int, int]] = set()
    for header in (segment.header for segment in segments if segment.marker == _SCAN):
        components, (first, last, precision) = header[1:-3:2], header[-3:]
        if precision & 0x0F == 0:  # The scan sends the lowest bit of its coefficients.
            finished.update((each, k) for each in components for k in range(first, last + 1))
    if len(finished) < component_count * _COEFFICIENTS:
        raise ValueError("A scan is missing.")
