"""Decodes a JPEG strictly, since Pillow would paint over lost data without a word."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"

_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")  # restart markers are part of a scan's data
_SCAN, _JFIF, _RESTART_INTERVAL = b"\xff\xda", b"\xff\xe0", b"\xff\xdd"
# Of the application segments, only JFIF's (E0) and Adobe's (EE) affect the pixels.
_METADATA = {bytes([0xFF, code]) for code in (*range(0xE1, 0xEE), 0xEF, 0xFE)}
_JFIF_NAME = b"JFIF\0"
_SEQUENTIAL_SCAN = b"\x00\x3f\x00"  # how a scan's header ends unless the file is progressive
_COEFFICIENTS = 64
_MORE_DATA = b"\xaa" * 1024  # enough for many blocks
_FEWER_BYTES = 16


class UncheckableJpegError(ValueError):
    """The file may be sound, but there is no way to tell."""


@dataclass(frozen=True)
class _Segment:
    marker: bytes
    header: bytes
    data: bytes  # empty, except in a scan

    def __bytes__(self) -> bytes:
        length = (len(self.header) + 2).to_bytes(2, "big")
        return self.marker + length + self.header + self.data


def decode_jpeg(content: bytes, drafted: JpegImageFile) -> Image.Image:
    """The pixels at the size that Pillow has drafted. Raises `ValueError` for corrupt data."""
    is_progressive = bool(drafted.info.get("progressive"))
    segments = [_tidied(segment, is_progressive) for segment in _segments(content)]
    _check_scans(segments, drafted.layers)
    is_cmyk = drafted.mode == "CMYK"
    try:
        pixels = simplejpeg.decode_jpeg(
            b"".join([JPEG_START, *map(bytes, segments), JPEG_END]),
            "CMYK" if is_cmyk else "RGBX",  # Pillow's own layout, which saves a copy
            min_width=drafted.width,
            min_height=drafted.height,
            strict=True,
        )
    except ValueError as error:
        if "subsampling" not in str(error):  # simplejpeg knows only the usual kinds
            raise
        return _decode_by_probing(segments, drafted.size)
    if is_cmyk:  # Adobe's programs store it inverted
        return Image.frombytes("CMYK", drafted.size, pixels.tobytes(), "raw", "CMYK;I")
    return Image.frombuffer("RGBX", drafted.size, pixels.data, "raw", "RGBX", 0, 1)


def _segments(content: bytes) -> Iterator[_Segment]:
    """The first picture's segments, without metadata or the stray bytes between them."""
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
        if precision & 0x0F == 0:  # the scan sends the lowest bit of its coefficients
            finished.update((each, k) for each in components for k in range(first, last + 1))
    if len(finished) < component_count * _COEFFICIENTS:
        raise ValueError("A scan is missing.")


def _decode_by_probing(segments: list[_Segment], size: tuple[int, int]) -> Image.Image:
    """Decodes with Pillow, and checks that the data ends where the picture does.

    In a sound file more data changes no pixel, and less data changes some. Damage shows at the
    end only if the data is one unbroken run.
    """
    scans = [segment for segment in segments if segment.marker == _SCAN]
    restarts = any(each.marker == _RESTART_INTERVAL and any(each.header) for each in segments)
    if len(scans) > 1 or restarts:
        raise UncheckableJpegError
    whole = b"".join([JPEG_START, *map(bytes, segments[: segments.index(scans[0]) + 1])])
    pictures = []
    for stream in (whole, whole + _MORE_DATA, whole[:-_FEWER_BYTES]):
        picture = Image.open(io.BytesIO(stream + JPEG_END), formats=("JPEG",))
        # Pillow rounds a drafted size up, so asking for that very size could draft a larger one.
        picture.draft("RGB", (size[0] - 1, size[1] - 1))
        pictures.append(picture)
    exact, longer, shorter = (picture.tobytes() for picture in pictures)
    if longer != exact or shorter == exact:
        raise ValueError("The data does not end with the picture.")
    return pictures[0]
