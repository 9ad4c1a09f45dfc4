import io
import re
import struct
import zlib

import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageFile

from labwatt.imaging import images
from labwatt.imaging.images import decode
from labwatt.lab.refusal import Refusal, RefusalCode
from tests.support.detector import encoded, new_smear, through_eyepiece

FIELD, _ = new_smear()
FORMATS = ("JPEG", "PNG", "TIFF")


def difference(picture, expected):
    assert picture.rgb.size == expected.size
    return np.abs(np.asarray(picture.rgb, float) - np.asarray(expected.convert("RGB"))).mean()


def refusal_of(content, shrink=1):
    with pytest.raises(Refusal) as caught:
        decode(content, shrink)
    return caught.value


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


@pytest.fixture
def no_decoding(monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda _: pytest.fail("decoded"))
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *_, **__: pytest.fail("decoded"))


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {}),
        ("PNG", "RGBA", {}),
        ("PNG", "LA", {}),
        ("PNG", "P", {}),
        ("TIFF", "RGBA", {"compression": "tiff_lzw"}),
        ("TIFF", "L", {}),
    ],
)
@pytest.mark.parametrize("shrink", [1, 2])
def test_every_mode_gives_the_same_picture(format, mode, options, shrink):
    saved = FIELD.convert(mode)
    picture = decode(encoded(saved, format, **options), shrink)
    assert picture.full_size == FIELD.size
    assert difference(picture, saved.convert("RGB").reduce(shrink)) < 3


@pytest.mark.parametrize(("format", "order"), [("PNG", "<"), ("TIFF", "<"), ("TIFF", ">")])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(format, order):
    grey = FIELD.convert("L")
    deep = Image.fromarray((np.asarray(grey, np.uint16) * 257).astype(f"{order}u2"))
    assert difference(decode(encoded(deep, format), 1), grey) == 0


def test_sixteen_bit_colour():
    rows = [(row * 257).astype(">u2").tobytes() for row in np.asarray(FIELD, np.uint16)]
    assert difference(decode(png(*FIELD.size, 16, 2, rows), 1), FIELD) == 0


def test_what_lies_under_transparency_becomes_background():
    image = FIELD.convert("RGBA")
    image.paste((255, 0, 0, 0), (0, 0, 100, 100))
    pixel = decode(encoded(image), 1).rgb.getpixel((50, 50))
    assert pixel == pytest.approx(np.median(FIELD, axis=(0, 1)), abs=3)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, Image.Transpose.FLIP_LEFT_RIGHT),
        (3, Image.Transpose.ROTATE_180),
        (5, Image.Transpose.TRANSPOSE),
        (6, Image.Transpose.ROTATE_90),
        (8, Image.Transpose.ROTATE_270),
    ],
)
def test_exif_rotation_is_undone(format, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    picture = decode(encoded(FIELD.transpose(stored), format, exif=exif), 2)
    assert picture.full_size == FIELD.size
    assert difference(picture, FIELD.reduce(2)) < 3


def test_a_jpeg_is_decoded_at_reduced_size(monkeypatch):
    sizes, decode_jpeg = [], simplejpeg.decode_jpeg

    def recording(*arguments, **options):
        pixels = decode_jpeg(*arguments, **options)
        sizes.append(pixels.shape[1::-1])
        return pixels

    monkeypatch.setattr(simplejpeg, "decode_jpeg", recording)
    decode(encoded(FIELD.crop((0, 0, 381, 287)), "JPEG"), 4)
    assert sizes == [(96, 72)]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("share", [0.5, 0.999])
def test_a_truncated_file_is_refused_undecoded(format, share, no_decoding):
    content = encoded(FIELD, format)
    assert "cut short" in refusal_of(content[: int(len(content) * share)]).message


def test_a_thumbnails_end_mark_does_not_hide_truncation(no_decoding):
    content = encoded(FIELD, "JPEG", comment=encoded(FIELD.reduce(8), "JPEG"))
    assert "cut short" in refusal_of(content[:-500]).message


def test_a_jpeg_cut_short_and_then_closed_is_refused():
    content = encoded(FIELD, "JPEG")
    assert "cut short" in refusal_of(content[: len(content) // 2] + b"\xff\xd9").message


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {"quality": 95}),
        ("JPEG", {"quality": 95, "progressive": True}),
        ("JPEG", {"quality": 95, "restart_marker_rows": 1}),
        ("PNG", {}),
        ("TIFF", {}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("TIFF", {"compression": "tiff_adobe_deflate"}),
        ("TIFF", {"compression": "packbits"}),
        ("TIFF", {"compression": "jpeg", "quality": 95}),
    ],
)
def test_a_file_with_a_zeroed_block_is_refused(format, options):
    content = encoded(FIELD, format, **options)
    assert difference(decode(content, 1), FIELD) < 3
    for share in np.linspace(0.1, 0.8, 15):
        start = int(len(content) * share)
        damaged = content[:start] + bytes(4096) + content[start + 4096 :]
        assert "damaged" in refusal_of(damaged).message


def test_a_plain_tiff_may_have_a_black_border_and_a_scale_bar():
    barred = FIELD.copy()
    barred.paste("black", (20, 200, 300, 210))
    barred.paste("black", (0, 250, *FIELD.size))
    for image in (barred, through_eyepiece(FIELD)):
        assert difference(decode(encoded(image, "TIFF"), 1), image) == 0


def test_the_harmless_habits_of_cameras_are_not_damage():
    content = encoded(FIELD, "JPEG")
    padded = content[:-2] + bytes(500) + content[-2:]
    scan = content.index(b"\xff\xda")
    odd_header = content[: scan + 12] + b"\0" + content[scan + 13 :]
    odd_version = content.replace(b"JFIF\0\1", b"JFIF\0\2")
    stray_bytes = content[:scan] + bytes(3) + content[scan:]
    bad_profile = content[:2] + b"\xff\xe2\0\x14ICC_PROFILE\0\0\0abcd" + content[2:]
    for quirky in (padded, odd_header, odd_version, stray_bytes, bad_profile):
        with pytest.raises(ValueError, match=r"JPEG|JFIF"):
            simplejpeg.decode_jpeg(quirky)
        assert difference(decode(quirky, 1), decode(content, 1).rgb) == 0


def test_a_phones_jpeg_with_a_second_picture_gives_the_first():
    content = encoded(FIELD, "MPO", save_all=True, append_images=[FIELD.reduce(4)])
    assert difference(decode(content, 1), FIELD) < 3


def test_a_progressive_jpeg_that_lacks_its_last_scans_is_refused():
    content = encoded(FIELD, "JPEG", progressive=True)
    _, *later_scans = re.finditer(b"\xff\xda", content)
    assert len(later_scans) > 3
    for scan in later_scans:
        assert "cut short" in refusal_of(content[: scan.start()] + b"\xff\xd9").message


@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_jpeg_that_another_program_filled_in_is_refused(format):
    content = encoded(FIELD, "JPEG")
    filled = Image.open(io.BytesIO(content[: len(content) // 2] + b"\xff\xd9"))
    assert "cut short" in refusal_of(encoded(filled, format)).message


def subsampled_by_three():
    """Pillow cannot write this, so a file's 5,040 blocks are declared to be 1,008 units of five."""
    content = bytearray(encoded(FIELD.crop((0, 0, 384, 280)), "JPEG", keep_rgb=True, quality=95))
    frame = content.index(b"\xff\xc0")
    content[frame + 5 : frame + 7] = struct.pack(">H", 504)
    content[frame + 11] = 0x31
    return bytes(content)


@pytest.mark.parametrize("shrink", [1, 2])
def test_an_unusual_subsampling_is_read(shrink):
    expected = Image.open(io.BytesIO(subsampled_by_three()))
    expected.draft("RGB", (384 // shrink, 504 // shrink))
    assert difference(decode(subsampled_by_three(), shrink), expected) == 0


@pytest.mark.parametrize("resumed_at", [4000, 6000], ids=["repeated", "lost"])
def test_damage_is_refused_in_an_unusual_subsampling(resumed_at):
    content = subsampled_by_three()
    assert "damaged" in refusal_of(content[:5000] + content[resumed_at:]).message


def test_data_after_a_jpeg_is_ignored():
    assert difference(decode(encoded(FIELD, "JPEG") + b"a phone's video", 1), FIELD) < 3


@pytest.mark.parametrize(("side", "shrink"), [(4100, 1), (8100, 8), (60_000, 8)])
def test_too_many_pixels_are_refused_undecoded(side, shrink, no_decoding):
    assert refusal_of(png(side, side, 8, 0, []), shrink).code == RefusalCode.TOO_LARGE


def test_too_many_bytes_are_refused_undecoded(no_decoding):
    padded = encoded(FIELD, "JPEG").ljust(images.MAX_BYTES + 1)
    assert refusal_of(padded).code == RefusalCode.TOO_LARGE


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"id,wbc\n",
        encoded(FIELD, "GIF"),
        encoded(FIELD.convert("F"), "TIFF"),
        encoded(FIELD, "TIFF", save_all=True, append_images=[FIELD]),
    ],
    ids=["empty", "text", "gif", "float", "pages"],
)
def test_other_files_are_refused(content):
    assert refusal_of(content).code == RefusalCode.UNREADABLE_IMAGE


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(st.sampled_from(FORMATS), st.integers(0, 200), st.integers(0, 255))
def test_a_damaged_header_is_decoded_or_refused(format, place, byte):
    content = bytearray(encoded(FIELD.reduce(8), format))
    content[place] = byte
    try:
        assert decode(bytes(content), 1).rgb.mode == "RGB"
    except Refusal as refusal:
        assert refusal.message.startswith("The image")
