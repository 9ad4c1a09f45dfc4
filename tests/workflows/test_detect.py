import os

import pandas as pd
import pytest
from PIL import Image

import labwatt
from labwatt.cli.demo.smears import LABEL
from labwatt.evaluation.detection import MatchRule, match
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt_client import pb
from tests.support.detector import TASK, boxes, negative_smear, new_smear, trained_detector

FIELD, TRUTH = new_smear()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return trained_detector(tmp_path_factory).store


def test_a_refused_image_has_no_count_and_an_empty_one_has_zero(store, tmp_path, capsys):
    FIELD.save(tmp_path / "a.tif", save_all=True, append_images=[FIELD.reduce(8)])
    negative_smear(1).save(tmp_path / "b.png")
    Image.new("RGB", FIELD.size).save(tmp_path / os.fsdecode(b"c\xe9.png"))
    result = labwatt.detect(str(tmp_path), task=TASK, models=store)

    counts = result.counts
    assert counts["count"].tolist()[:2] == [len(TRUTH), 0]
    assert pd.isna(counts["count"][2])
    assert counts["refusal"].isna().tolist() == [True, True, False]
    assert rb"c\xe9.png" in counts.to_csv().encode()
    found = boxes(result.boxes[["x0", "y0", "x1", "y1"]].to_numpy())
    assert sorted(match(found, TRUTH, MatchRule.IOU_50)) == list(range(len(TRUTH)))
    assert (result.totals.searched, result.totals.refused) == (2, 1)
    assert (result.totals.objects, result.totals.fields_with) == ({LABEL: len(TRUTH)}, {LABEL: 1})
    assert capsys.readouterr() == ("", "")
    assert result.page is None


def test_notices_are_kept_and_printed_only_on_request(store, tmp_path, capsys):
    images = [tmp_path / "a.png", tmp_path / "b.png"]
    for image in images:
        FIELD.save(image)
    options = {"task": TASK, "models": store, "slide": True, "page": tmp_path / "slide.html"}
    result = labwatt.detect(images, threshold=1, **options)
    [notice] = result.notices
    assert "a copy of" in notice
    assert capsys.readouterr() == ("", "")
    assert "not a diagnosis" in result.page.read_text()
    assert list(result.boxes) == ["image", "label", "score", "x0", "y0", "x1", "y1"]
    labwatt.detect(images, verbose=True, **options)
    assert capsys.readouterr() == ("", f"{notice}\n")


@pytest.mark.parametrize(
    ("images", "words"),
    [([], "No image was named"), ("absent", "check the path"), (FIELD, "given by path")],
)
def test_what_is_no_image_raises_our_error(tmp_path, images, words):
    with pytest.raises(labwatt.InputError, match=words):
        labwatt.detect(images, task=TASK, models=tmp_path)


def test_a_load_test_sends_an_image_with_a_latin_1_name(tmp_path):
    FIELD.save(tmp_path / os.fsdecode(b"\xe9.png"))
    [request] = replayed(tmp_path, pb.Task(name=TASK, kind="image"), FileOptions(), 1, False)
    assert request.id == r"\xe9.png"
