import json

import numpy as np
import pytest

from labwatt.core.errors import InputError
from labwatt.training.detector.dataset import load_dataset
from tests.support.detector import encoded, new_smear
from tests.support.progress import Silent

SMEARS = [new_smear(seed) for seed in range(24)]
JPEGS = [encoded(image, "JPEG") for image, _ in SMEARS]


def write(folder, name, key=None, slides=6, numbers=range(18)):
    """Saves fields with COCO boxes, and returns each file's slide."""
    coco = {"images": [], "categories": [{"id": 1, "name": "rod"}], "annotations": []}
    slide_by_path = {}
    for number in numbers:
        slide = number % slides
        relative = name.format(slide=slide, field=number)
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(JPEGS[number])
        slide_by_path[folder / relative] = slide
        coco["images"].append({"id": number, "file_name": relative} | ({key: slide} if key else {}))
        for x0, y0, x1, y1 in SMEARS[number][1].corners.tolist():
            box = {"image_id": number, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            coco["annotations"].append(box)
    (folder / "boxes.json").write_text(json.dumps(coco))
    return slide_by_path


def load(folder, group=None, test=None):
    return load_dataset(folder, test, [], None, np.random.default_rng(0), Silent(), group=group)


def slides_by_part(data, slide_by_path):
    parts = data.training, data.validation, data.test
    return [{slide_by_path[field.path] for field in part} for part in parts]


@pytest.mark.parametrize(
    ("name", "key", "option", "slides"),
    [
        ("{slide}/{field}.jpg", None, None, 6),
        ("{slide}/{field}.jpg", None, "folder", 3),
        ("Slide_{slide}_f{field}.jpg", None, None, 6),
        ("patient-A{slide}/slide{field}.jpg", None, None, 3),
        ("{field}.jpg", "patient_id", None, 6),
        ("{field}.jpg", "ward", "ward", 6),
        ("x{slide}-{field}.jpg", None, r"^x(\d+)-", 6),
    ],
)
def test_a_slide_is_on_one_side_of_every_split(tmp_path, name, key, option, slides):
    slide_by_path = write(tmp_path, name, key, slides)
    data = load(tmp_path, option)
    parts = slides_by_part(data, slide_by_path)
    assert all(parts) and sum(map(len, parts)) == slides
    assert "kept on one side" in data.evaluation


@pytest.mark.parametrize(
    ("name", "option"), [("slide{slide}-{field}.jpg", "none"), ("sample{field}.jpg", None)]
)
def test_without_groups_the_split_is_by_image(tmp_path, name, option):
    slide_by_path = write(tmp_path, name)
    data = load(tmp_path, option)
    assert sum(map(len, slides_by_part(data, slide_by_path))) > 6
    assert "one side" not in data.evaluation


def test_a_test_folder_may_not_share_a_slide(tmp_path):
    write(tmp_path / "train", "slide{slide}-{field}.jpg")
    write(tmp_path / "test", "slide{slide}-{field}.jpg", numbers=range(18, 24))
    with pytest.raises(InputError, match="share their slide"):
        load(tmp_path / "train", test=tmp_path / "test")


def test_the_training_images_of_a_tested_slide_are_left_out(tmp_path):
    slide_by_path = write(tmp_path / "train", "slide{slide}-{field}.jpg")
    write(tmp_path / "test", "slide{slide}-{field}.jpg", numbers=[18])
    data = load(tmp_path / "train", test=tmp_path / "test")
    assert {slide_by_path[f.path] for f in data.training + data.validation} == {1, 2, 3, 4, 5}


@pytest.mark.parametrize(
    ("option", "words"),
    [("Patient ID", "finds no group"), ("(", "not a regular expression"), ("jpg", "needs 3")],
)
def test_a_group_that_cannot_split_the_images_is_named(tmp_path, option, words):
    write(tmp_path, "{field}.jpg")
    with pytest.raises(InputError, match=words):
        load(tmp_path, option)
