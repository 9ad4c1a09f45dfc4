import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from labwatt.backends.vision.picking import OFFSET_UNIT_PIXELS, SIZE_UNIT_PIXELS
from labwatt.cli.demo.smears import LABEL, draw_smears
from labwatt.core.errors import InputError
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.images import Picture
from labwatt.training.detector.annotations.annotated import Annotated, Mark
from labwatt.training.detector.architecture import STEP_PIXELS, WINDOW_PIXELS
from labwatt.training.detector.crops import Sampler
from labwatt.training.detector.dataset import load_dataset
from labwatt.training.detector.fields import BoxedField, choose_classes, choose_shrink, hold_out
from tests.support.detector import boxes
from tests.support.progress import Silent


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return draw_smears(tmp_path_factory.mktemp("smears"), 12)[0].parent


@pytest.fixture
def smears(drawn, tmp_path):
    return shutil.copytree(drawn, tmp_path / "train")


def load(folder, test=None, labels=()):
    return load_dataset(folder, test, labels, None, np.random.default_rng(0), Silent())


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def annotated(**sides):
    marks = [Mark(label, (0, 0, side, side)) for label, side in sides.items()]
    return [Annotated(Path("a.jpg"), Path("a.xml"), None, marks)]


def test_labels_pick_classes_and_merge_joins_them():
    [field] = annotations = annotated(ring=30, cell=30, schizont=30)
    assert choose_classes(annotations, [], None).names == ("cell", "ring", "schizont")
    apart, merged = (
        choose_classes(annotations, ["schizont", "ring"], name) for name in (None, "p")
    )
    assert apart.boxes_of(field).classes.tolist() == [1, 0]
    assert (merged.names, merged.boxes_of(field).classes.tolist()) == (("p",), [0, 0])


@pytest.mark.parametrize(("side", "shrink"), [(8, 0.5), (40, 1), (62, 2), (250, 8)])
def test_the_scale_follows_the_chosen_boxes(side, shrink):
    annotations = annotated(egg=side, other=1000)
    assert choose_shrink(annotations, choose_classes(annotations, ["egg"], None)) == shrink


def test_copies_of_an_image_stay_on_one_side(smears):
    for path in list(smears.iterdir()):
        shutil.copy(path, smears / f"copy-{path.name}")
    data = load(smears)
    parts = [
        {field.digest for field in part} for part in (data.training, data.validation, data.test)
    ]
    assert all(parts)
    assert sum(map(len, parts)) == len(set.union(*parts)) == 12


def test_a_rare_class_lands_on_both_sides(smears):
    common = load(smears).training[0]
    rare = boxes([[0, 0, 9, 9]], classes=[1])
    fields = [
        replace(common, digest=bytes([n]), boxes=rare if n < 10 else common.boxes)
        for n in range(200)
    ]
    for seed in range(20):
        _, held = hold_out(fields, 0.2, np.random.default_rng(seed))
        assert (len(held), sum(field.boxes is rare for field in held)) == (40, 2)


def test_a_black_training_image_is_left_out_and_does_not_loosen_the_limits(smears, tmp_path):
    Image.new("RGB", (384, 288)).save(smears / "black.jpg")
    (smears / "black.xml").write_text("<annotation/>")
    data = load(smears, draw_smears(tmp_path / "test", 2, seed=1)[0].parent)
    assert data.spec.stain.least_brightness > 80
    assert "black.jpg" in data.notices[0]


def test_a_latin_1_name_reaches_the_report_as_text(smears, tmp_path):
    name = os.fsdecode(b"noir-\xe9")
    Image.new("RGB", (384, 288)).save(smears / f"{name}.jpg")
    (smears / f"{name}.xml").write_text("<annotation/>")
    data = load(smears, draw_smears(tmp_path / "test", 2, seed=1)[0].parent)
    assert r"noir-\xe9.jpg" in data.notices[0]
    assert replace(data.test[0], path=smears / f"{name}.jpg").name == r"noir-\xe9.jpg"


def test_plain_negatives_are_accepted_where_training_has_many(smears):
    rng = np.random.default_rng(0)
    for index in range(8):
        glass = rng.normal((205, 185, 195), 2, (288, 384, 3)).astype(np.uint8)
        Image.fromarray(glass).save(smears / f"negative-{index}.png")
        (smears / f"negative-{index}.xml").write_text("<annotation/>")
    data = load(smears)
    assert len(data.training + data.validation + data.test) == 20


def test_a_test_image_that_was_trained_on_is_refused(smears, drawn):
    with pytest.raises(InputError, match="flatter"):
        load(smears, drawn)


def test_a_test_label_spelt_otherwise_is_refused(smears, tmp_path):
    [image] = draw_smears(tmp_path / "test", 1, seed=1)
    edit(image.with_suffix(".xml"), LABEL, LABEL.upper())
    with pytest.raises(InputError, match="spell it"):
        load(smears, image.parent)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("<source>", "<size><width>768</width><height>576</height></size><source>", "another size"),
        (LABEL, "rare", "'rare' is boxed in 1 distinct"),
    ],
)
def test_faulty_annotations_are_named(smears, old, new, words):
    edit(smears / "synthetic-003.xml", old, new)
    with pytest.raises(InputError, match=words):
        load(smears)


def test_an_unknown_label_lists_the_known(smears):
    with pytest.raises(InputError, match=f"from {LABEL} "):
        load(smears, labels=["egg"])


def test_a_truncated_image_is_named(smears):
    image = smears / "synthetic-003.jpg"
    image.write_bytes(image.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"synthetic-003\.jpg: The image is damaged, cut short"):
        load(smears)


def test_targets_follow_their_object_through_every_turn_and_flip():
    image, corners = Image.new("RGB", (300, 200), "white"), (130, 90, 166, 110)
    image.paste("black", corners)
    truth = boxes([corners], classes=[1])
    field = BoxedField(Path("a.png"), b"", Picture(image, image.size), appearance_of(image), truth)
    crops, targets = Sampler([field], 2, np.random.default_rng(0)).batch(100)
    assert not targets.scores[..., 0].any()
    on_object = np.argwhere(targets.scores[..., 1] > 0.9)
    assert len(on_object) > 40
    for crop, row, column in on_object:
        dark = np.argwhere(crops.pixels[crop, ..., 0] < 128)[:, ::-1]
        shape = targets.shapes[crop, row, column]
        centre = np.array([column, row]) * STEP_PIXELS + WINDOW_PIXELS / 2
        assert centre + shape[:2] * OFFSET_UNIT_PIXELS == pytest.approx(
            dark.mean(axis=0) + 0.5, abs=0.4
        )
        if targets.shape_weights[crop, row, column, 2]:
            assert np.exp(shape[2:]) * SIZE_UNIT_PIXELS == pytest.approx(np.ptp(dark, axis=0) + 1)


def test_mining_returns_to_false_alarms_and_not_to_hits():
    image = Image.new("RGB", (2000, 200), "white")
    image.paste("black", (1490, 90, 1510, 110))
    truth = boxes([[90, 90, 110, 110]])
    field = BoxedField(Path("a.png"), b"", Picture(image, image.size), appearance_of(image), truth)
    sampler = Sampler([field], 1, np.random.default_rng(0))

    def crops_of_the_speck():
        return (sampler.batch(100)[0].pixels.min(axis=(1, 2, 3)) < 50).sum()

    assert crops_of_the_speck() < 10
    sampler.mine([boxes([[90, 90, 110, 110], [1490, 90, 1510, 110]])])
    assert crops_of_the_speck() > 25
