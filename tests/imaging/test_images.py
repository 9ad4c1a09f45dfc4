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
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.images import decode
from labwatt.imaging.suitability import gross_problem_of
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.training.detector.stain import learn_stain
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


def with_bits(image, bits):
    """The samples that a camera of this many bits would give."""
    return np.round(np.asarray(image) / 255 * (2**bits - 1)).astype(np.uint16)


def deep_png(samples):
    colour_type = {3: 2, 4: 6}[samples.shape[2]]
    return png(*samples.shape[1::-1], 16, colour_type, [r.astype(">u2").tobytes() for r in samples])


def deep_tiff(samples, order="<", deflate=False):
    """Pillow cannot write 16-bit colour."""
    data = samples.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if deflate else data
    height, width, _ = samples.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 8, 277: 3}
    tags |= {278: height, 279: len(data)}
    entries = b"".join(struct.pack(f"{order}HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(data))
    return start + data + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(("format", "order"), [("PNG", "<"), ("TIFF", "<"), ("TIFF", ">")])
def test_sixteen_bit_grey_is_scaled_from_the_bits_that_it_uses(format, order, bits):
    grey = FIELD.convert("L")
    deep = Image.fromarray(with_bits(grey, bits).astype(f"{order}u2"))
    assert difference(decode(encoded(deep, format), 1), grey) == 0


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    "write",
    [
        deep_png,
        lambda samples: deep_png(np.dstack([samples, np.full_like(samples[..., 0], 65535)])),
        deep_tiff,
        lambda samples: deep_tiff(samples, ">"),
        lambda samples: deep_tiff(samples, deflate=True),
        lambda samples: deep_tiff(samples, ">", deflate=True),
    ],
    ids=["png", "alpha", "tiff", "big-endian", "deflate", "big-endian deflate"],
)
def test_sixteen_bit_colour_is_scaled_from_the_bits_that_it_uses(write, bits):
    assert difference(decode(write(with_bits(FIELD, bits)), 1), FIELD) == 0


def test_uncompressed_sixteen_bit_planes_are_refused_and_not_garbled():
    planes = with_bits(FIELD, 16).transpose(2, 0, 1).astype("<u2").tobytes()
    length, end = len(planes) // 3, 8 + len(planes)
    strips = struct.pack("<6I", 8, 8 + length, 8 + 2 * length, length, length, length)
    tags = [(256, 1, FIELD.width), (257, 1, FIELD.height), (258, 1, 16), (259, 1, 1), (262, 1, 2)]
    tags += [(273, 3, end), (277, 1, 3), (278, 1, FIELD.height), (279, 3, end + 12), (284, 1, 2)]
    entries = b"".join(struct.pack("<HHII", tag, 4, count, value) for tag, count, value in tags)
    start = b"II" + struct.pack("<HI", 42, end + len(strips))
    content = start + planes + strips + struct.pack("<H", len(tags)) + entries + bytes(4)
    assert "save it as a PNG" in refusal_of(content).message


def test_a_dark_frame_of_sixteen_bits_is_not_made_fit_to_search():
    stain = learn_stain([appearance_of(new_smear(seed)[0]) for seed in range(4)])
    for offset in (5, 100, 900, 4000):
        noise = np.random.default_rng(0).poisson(offset, (*FIELD.size[::-1], 3))
        assert gross_problem_of(appearance_of(decode(deep_png(noise), 1).rgb), stain)


def pages(*images, **options):
    return encoded(images[0], "TIFF", save_all=True, append_images=images[1:], **options)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("shrinks", [(1, 8), (8, 1), (1, 2, 4)], ids=["last", "first", "pyramid"])
def test_a_tiffs_thumbnails_are_passed_over(shrinks, compression):
    content = pages(*(FIELD.reduce(shrink) for shrink in shrinks), compression=compression)
    assert difference(decode(content, 1), FIELD) == 0


def test_a_large_second_page_is_passed_over_only_if_it_is_marked_as_a_preview():
    preview = FIELD.resize((300, 225))
    assert "several pages" in refusal_of(pages(FIELD, preview)).message
    preview.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    assert difference(decode(pages(FIELD, preview), 1), FIELD) == 0


def test_damage_is_found_in_the_page_after_a_thumbnail():
    content = pages(FIELD.reduce(8), FIELD)
    assert "damaged" in refusal_of(content[:100_000] + bytes(4096) + content[104_096:]).message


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


def test_a_subsampling_that_cannot_be_checked_for_damage_is_refused_with_a_way_out():
    assert "save it as a PNG" in refusal_of(subsampled_by_three()).message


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
