from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import pytest
from PIL import ExifTags, Image

from labwatt.core.errors import InputError
from labwatt.training.detector.annotations.folder import read_annotations
from labwatt.training.detector.fields import choose_classes, load_fields
from tests.support.detector import new_smear
from tests.support.progress import Silent

SMEARS = [new_smear(seed) for seed in range(8)]
# What turns an upright image into the pixels that are stored under each EXIF orientation.
STORING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def stored_box(corners, size, orientation):
    mask = Image.new("L", size)
    mask.paste(255, tuple(map(int, corners)))
    return mask.transpose(STORING[orientation]).getbbox()


def write(folder, orientation, frames, size_in=None, suffix="jpg"):
    """Saves each smear under an EXIF rotation, with its boxes drawn in its frame."""
    for index, ((image, truth), frame) in enumerate(zip(SMEARS, frames, strict=False)):
        exif, stored = Image.Exif(), image.transpose(STORING[orientation])
        exif[ExifTags.Base.Orientation] = orientation
        stored.save(folder / f"{index}.{suffix}", exif=exif)
        root = Element("annotation")
        if size_in:
            size, sides = SubElement(root, "size"), (stored if size_in == "stored" else image).size
            SubElement(size, "width").text, SubElement(size, "height").text = map(str, sides)
        for upright in truth.corners.tolist():
            corners = stored_box(upright, image.size, orientation) if frame == "stored" else upright
            rod = SubElement(root, "object")
            SubElement(rod, "name").text = "rod"
            box = SubElement(rod, "bndbox")
            for name, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True):
                SubElement(box, name).text = str(value)
        ElementTree(root).write(folder / f"{index}.xml")


def assert_boxes_are_on_the_rods(folder, boxes_on=None):
    annotations = read_annotations(folder)
    fields = load_fields(annotations, choose_classes(annotations, [], None), 1, boxes_on, Silent())
    for field, (image, truth) in zip(fields, SMEARS, strict=False):
        expected = truth.within(*image.size).corners
        np.testing.assert_allclose(field.boxes.corners, expected, atol=0.01)


@pytest.mark.parametrize("orientation", STORING)
@pytest.mark.parametrize(
    ("frame", "size_in"),
    [("stored", "stored"), ("stored", None), ("upright", "upright"), ("upright", "stored")],
)
def test_boxes_land_on_their_objects_in_whichever_frame_they_were_drawn(
    tmp_path, orientation, frame, size_in
):
    write(tmp_path, orientation, [frame] * 8, size_in)
    assert_boxes_are_on_the_rods(tmp_path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_yolo_fractions_are_of_the_frame_in_which_they_were_drawn(tmp_path, frame, suffix):
    write(tmp_path, 6, [frame] * 8, frame, suffix)
    for annotated in read_annotations(tmp_path):
        points = np.reshape([mark.corners for mark in annotated.marks], (-1, 2, 2)) / annotated.size
        rows = np.hstack([points.mean(axis=1), points[:, 1] - points[:, 0]])
        np.savetxt(annotated.source.with_suffix(".txt"), rows, "0 %f %f %f %f")
        annotated.source.unlink()
    (tmp_path / "classes.txt").write_text("rod")
    assert_boxes_are_on_the_rods(tmp_path)


def test_a_tiffs_rotation_is_followed_too(tmp_path):
    write(tmp_path, 6, ["stored"] * 8, "stored", "tif")
    assert_boxes_are_on_the_rods(tmp_path)


def test_a_folder_that_mixes_the_frames_is_refused(tmp_path):
    write(tmp_path, 3, ["stored", "upright"] * 4)
    with pytest.raises(InputError, match="EXIF rotation"):
        assert_boxes_are_on_the_rods(tmp_path)


@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_too_few_boxes_to_tell_need_the_option(tmp_path, frame):
    write(tmp_path, 3, [frame])
    with pytest.raises(InputError, match="--boxes-on"):
        assert_boxes_are_on_the_rods(tmp_path)
    assert_boxes_are_on_the_rods(tmp_path, frame)
