import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from labwatt.cli.demo.smears import LABEL
from labwatt.evaluation.detection import MatchRule, match
from labwatt_client import CallError, pb
from tests.support import bundles
from tests.support.detector import TASK, boxes, encoded, new_smear, trained_detector
from tests.support.servers import failure, labwatt, serving

FIELD, TRUTH = new_smear()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store") / "models"
    shutil.copytree(trained_detector(tmp_path_factory).store, folder)
    bundles.add_version(folder)
    return folder


@pytest.fixture(scope="module")
def server(store):
    with serving(store) as service:
        yield service


@pytest.fixture
def slide(tmp_path):
    folder = tmp_path / "slide 7"
    (folder / "more").mkdir(parents=True)
    FIELD.save(folder / "a.png")
    FIELD.save(folder / "more" / "a.png", compress_level=1)
    (folder / "more" / ".thumbnails").mkdir()
    FIELD.save(folder / "more" / ".thumbnails" / "a.jpg")
    shutil.copy(folder / "a.png", folder / "b.png")
    Image.new("RGB", FIELD.size).save(folder / "<i>dark.jpg")
    return folder


def detect(server, *arguments, **options):
    return labwatt("detect", *arguments, "--task", TASK, "--server", server.address, **options)


def test_json_gives_the_same_boxes_from_a_server_and_from_a_store(server, store, slide):
    [served] = json.loads(detect(server, slide / "a.png", "--json").stdout)
    local = labwatt("detect", slide / "a.png", "--task", TASK, "--models", store, "--json")
    assert json.loads(local.stdout)[0]["boxes"] == served["boxes"]
    found = boxes([[box[key] for key in ("x0", "y0", "x1", "y1")] for box in served["boxes"]])
    assert sorted(match(found, TRUTH, MatchRule.IOU_50)) == list(range(len(TRUTH)))
    assert {box["label"] for box in served["boxes"]} == {LABEL}
    assert served["device"] == "CPU"
    assert served["joules"] > 0


def test_a_slide_counts_each_field_once_and_refusals_apart(server, slide, tmp_path):
    options = slide, slide / "a.png", "--slide", "--draw", slide / "drawn"
    first = detect(server, *options, cwd=tmp_path, check=False)
    assert first.returncode == 1
    assert "1 of 3 images were refused" in first.stderr
    assert f"{LABEL}: {2 * len(TRUTH)} to confirm, in 2 of them" in first.stdout
    drawn = sorted((slide / "drawn").rglob("*.jpg"))
    assert [Image.open(path).size for path in drawn] == [FIELD.size] * 2

    again = json.loads(detect(server, *options, "--json", cwd=tmp_path, check=False).stdout)
    assert (again["slide"]["searched"], again["slide"]["refused"]) == (2, 1)
    refused = again["images"][0]
    assert (refused["boxes"], refused["refusal"]["code"]) == (None, "unsuitable_image")
    page = (tmp_path / f"{TASK}-slide 7.html").read_text()
    assert page.count("data:image/jpeg") == 2 * len(TRUTH)
    assert "not a diagnosis" in page and "more/a.png" in page
    assert again["slide"]["page"] == f"{TASK}-slide 7-2.html"
    assert "&lt;i&gt;dark.jpg" in page


def test_a_slide_with_no_usable_field_has_no_count(server, slide, tmp_path):
    page = tmp_path / "page.html"
    result = detect(server, slide / "<i>dark.jpg", "--slide", "--page", page, check=False)
    assert "0 searched, 1 refused" in result.stdout
    assert LABEL not in result.stdout + page.read_text()


def test_drawing_two_slides_into_one_folder_loses_nothing(server, tmp_path):
    drawn = tmp_path / "drawn"
    for seed, name in enumerate(["one", "two"]):
        (tmp_path / name).mkdir()
        new_smear(seed + 100)[0].save(tmp_path / name / "a.png")
    detect(server, tmp_path / "one", "--draw", drawn)
    first = (drawn / "a.png.boxes.jpg").read_bytes()
    assert "a.png-2.boxes.jpg" in detect(server, tmp_path / "two", "--draw", drawn).stderr
    assert (drawn / "a.png.boxes.jpg").read_bytes() == first
    assert (drawn / "a.png-2.boxes.jpg").read_bytes() != first


def test_a_files_name_cannot_steer_the_terminal(server, tmp_path):
    folder = tmp_path / "slide\x1b[2J"
    folder.mkdir()
    name = os.fsdecode(b"a\r\x1b[31m\xc2\x9b\xff")
    for copy in "12":
        FIELD.save(folder / f"{name}{copy}.png")
    plain = detect(server, folder, "--slide", cwd=tmp_path)
    as_json = detect(server, folder, "--json")
    assert plain.stdout.count("\n") == 4
    assert r"a\r\x1b[31m" in plain.stdout and r"a\r\x1b[31m" in plain.stderr
    assert (plain.stdout + plain.stderr + as_json.stdout).replace("\n", "").isprintable()
    assert "a\r\x1b[31m\x9b" in json.loads(as_json.stdout)[0]["image"]


def test_a_latin_1_name_is_searched_and_spelt_out_everywhere(store, tmp_path):
    folder = tmp_path / os.fsdecode(b"pr\xe9paration")
    folder.mkdir()
    FIELD.save(folder / os.fsdecode(b"champ-\xe9.png"))
    new_smear(101)[0].save(folder / "next.png")
    log = "--audit-dir", tmp_path / "audit"
    options = "--task", TASK, "--models", store, "--slide", "--draw", tmp_path / "drawn", *log
    printed = labwatt("detect", folder, *options, cwd=tmp_path).stdout
    assert rf"pr\xe9paration/champ-\xe9.png: {len(TRUTH)} {LABEL}" in printed
    assert "2 searched, 0 refused" in printed
    [page] = tmp_path.glob("*.html")
    assert r"champ-\xe9.png" in page.read_text("utf-8")
    assert len(list((tmp_path / "drawn").iterdir())) == 2
    for name in (r"champ-\xe9.png", os.fsdecode(b"champ-\xe9.png")):
        assert f"{len(TRUTH)} {LABEL}" in labwatt("audit", name, *log).stdout


def test_another_size_suggests_its_scale(server, tmp_path):
    FIELD.resize((480, 360)).save(tmp_path / "larger.png")
    page = tmp_path / "page.html"
    assert "--scale 1.25" in detect(server, tmp_path, "--slide", "--page", page).stderr
    assert "--scale 1.25" in page.read_text() and "On its test fields" not in page.read_text()


def test_a_missing_image_or_device_is_one_sentence(store, slide):
    options = "--task", TASK, "--models", store
    assert "check the path" in failure("detect", slide / "absent.jpg", *options)
    assert "Neural Compute Stick" in failure("detect", slide, *options, "--device", "MYRIAD")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threshold": 50}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"scale": 0}, "from 0.125 to 8"),
    ],
)
def test_a_bad_request_is_an_error(server, options, words):
    with server.client() as client, pytest.raises(CallError, match=words):
        client.detect(pb.DetectRequest(task=TASK, image=encoded(FIELD), **options))


def test_a_separate_backend_answers_and_refuses_alike(server, store):
    requests = [
        pb.DetectRequest(task=TASK, image=encoded(FIELD), threshold=0.2, scale=1.1),
        pb.DetectRequest(task=TASK, image=encoded(FIELD), threshold=1),
        pb.DetectRequest(task=TASK, image=b""),
    ]
    with serving(store, "--split") as split, split.client() as apart, server.client() as together:
        for request in requests:
            one, other = apart.detect(request), together.detect(request)
            assert (one.detection, one.refusal) == (other.detection, other.refusal)
            assert one.device == "CPU"
    assert one.refusal.code == pb.REFUSAL_CODE_UNREADABLE_IMAGE


def test_table_requests_are_answered_while_an_image_is_searched(server):
    values = {name: pb.Value(text=str(value)) for name, value in bundles.VALUES.items()}
    specimen = pb.PredictRequest(task=bundles.TASK, specimens=[pb.Specimen(values=values)])
    slow = pb.DetectRequest(task=TASK, image=encoded(FIELD), scale=0.125)
    with server.client(timeout_seconds=300) as client, ThreadPoolExecutor(1) as pool:
        client.predict(specimen)
        searching, answered = pool.submit(client.detect, slow), 0
        while not searching.done():
            answered += client.predict(specimen).results[0].HasField("prediction")
        searching.result()
    assert answered >= 10
