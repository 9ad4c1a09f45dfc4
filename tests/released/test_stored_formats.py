"""What release 0.1.0 stored opens whole, and gives the answers that it gave then."""

import csv
import json
import tomllib
from collections import defaultdict

import grpc
import pytest

from labwatt.bundle.store import Store
from labwatt.service.callers import Callers
from labwatt.service.listen import ListenSettings
from labwatt.training.schema.schema_file import load_edits
from labwatt_client import pb, predict_request, prediction_of, specimen
from tests.support.released import RELEASED, released_audit_folder, released_store
from tests.support.servers import call_error, labwatt, serving

INPUTS = RELEASED / "inputs"
ANSWERS = json.loads((RELEASED / "answers.json").read_text())


def models_of(task):
    return [key for key in ANSWERS if key.startswith(f"{task}/")]


def rows_in(name):
    with (INPUTS / name).open(newline="") as file:
        return list(csv.DictReader(file))


def table_specimens():
    specimens = []
    for row in rows_in("specimens.csv"):
        specimen_id = row.pop("Specimen ID")
        specimens.append(specimen(specimen_id, {name: cell or None for name, cell in row.items()}))
    return specimens


def stays():
    histories = defaultdict(list)
    for row in rows_in("stays.csv"):
        histories[row["id"]].append((float(row["time"]), row["field"], float(row["value"])))
    return [specimen(stay_id, history=history) for stay_id, history in histories.items()]


def assert_holds(opened, stored):
    """Every stored key has its stored value. Later releases may add keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(opened[key], value)
    elif isinstance(stored, list):
        for opened_item, stored_item in zip(opened, stored, strict=True):
            assert_holds(opened_item, stored_item)
    else:
        assert opened == stored


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return released_store(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def audit_folder(store):
    return released_audit_folder(store.parent)


@pytest.fixture(scope="module")
def server(store):
    with serving(store, "--callers", RELEASED / "callers.toml") as service:
        yield service


@pytest.fixture(scope="module")
def client(server):
    with server.client(token="example-analyst-token") as connected:
        yield connected


def predictions(client, key, specimens):
    task, version, model = key.split("/")
    request = predict_request(task, specimens, pb.Constraints(model=model), version=version)
    return {result.id: prediction_of(result) for result in client.predict(request).results}


@pytest.mark.parametrize("name", ["uti/1", "uti/2", "ward/1", "rods/1"])
def test_a_bundle_opens_whole(store, name):
    bundle = Store(store).bundle(*name.split("/"))
    bundle.verify()
    stored = json.loads((store / name / "manifest.json").read_text())
    assert stored.pop("format_version") == 1
    assert_holds(bundle.manifest.model_dump(mode="json"), stored)
    for model in bundle.cards:
        assert bundle.model(model).graph == (store / name / f"graphs/{model}.onnx").read_bytes()
    assert bundle.training_profile().costs.keys() == bundle.cards.keys()


@pytest.mark.parametrize("key", models_of("uti"))
def test_a_table_model_gives_the_same_probabilities(client, key):
    expected = ANSWERS[key]
    found = predictions(client, key, [each for each in table_specimens() if each.id in expected])
    for specimen_id, answer in expected.items():
        assert found[specimen_id].label == answer["label"]
        assert found[specimen_id].probability == pytest.approx(answer["probability"], abs=1e-6)


@pytest.mark.parametrize("key", models_of("ward"))
def test_a_series_model_gives_the_same_risks(client, key):
    found = predictions(client, key, stays())
    for stay_id, answer in ANSWERS[key].items():
        hourly = [risk.smoothed_probability for risk in found[stay_id].hourly_risks]
        assert found[stay_id].label == answer["label"]
        assert found[stay_id].probability == pytest.approx(answer["probability"], abs=1e-6)
        assert hourly == pytest.approx(answer["hourly"], abs=1e-6)


@pytest.mark.parametrize("key", models_of("rods"))
def test_a_detector_finds_the_same_boxes(client, key):
    task, _, model = key.split("/")
    image = (INPUTS / "field.jpg").read_bytes()
    request = pb.DetectRequest(task=task, image=image, constraints=pb.Constraints(model=model))
    boxes = sorted(client.detect(request).detection.boxes, key=lambda box: box.x0)
    expected = sorted(ANSWERS[key], key=lambda box: box["corners"])
    # Integer arithmetic is rounded differently from one processor to another.
    score_tolerance, pixel_tolerance = (0.02, 1) if model == "int8" else (1e-4, 0.01)
    for box, answer in zip(boxes, expected, strict=True):
        corners = [box.x0, box.y0, box.x1, box.y1]
        assert box.label == answer["label"]
        assert box.score == pytest.approx(answer["score"], abs=score_tolerance)
        assert corners == pytest.approx(answer["corners"], abs=pixel_tolerance)


def test_the_live_version_keeps_its_limit(client):
    task = client.task("uti")
    assert task.version == "2"
    assert [model.name for model in task.models] == ["lr"]
    left_out = predict_request("uti", table_specimens()[:1], pb.Constraints(model="nb"))
    assert "nb" in str(call_error(client.predict, left_out))


def test_the_previous_version_can_be_rolled_back_to(tmp_path):
    store = released_store(tmp_path)
    labwatt("promote", store, "uti", "previous")
    live = Store(store).live("uti")
    assert (live.version, live.only_models) == ("1", {"2": ("lr",)})


def test_the_site_profile_sets_the_costs(store, client):
    (path,) = (store / "uti" / "profiles").iterdir()
    stored = json.loads(path.read_text())
    del stored["format_version"]
    opened = Store(store).site_profile(Store(store).bundle_id("uti", "2"))
    assert_holds(opened.model_dump(mode="json"), stored)
    assert client.task("uti").models[0].joules_per_specimen == stored["costs"]["lr"]["joules"]


def test_the_schema_file_opens_whole():
    path = RELEASED / "schema.toml"
    stored = tomllib.loads(path.read_text())
    del stored["format_version"]
    assert_holds(load_edits(path).model_dump(mode="json"), stored)


def test_the_callers_keep_their_rights(server):
    request = predict_request("uti", table_specimens()[:1])
    with server.client(token="example-dashboard-token") as dashboard:
        assert call_error(dashboard.predict, request).code == grpc.StatusCode.PERMISSION_DENIED
    with server.client(token="another-token") as stranger:
        assert call_error(stranger.predict, request).code == grpc.StatusCode.UNAUTHENTICATED
    callers = Callers(ListenSettings(callers=RELEASED / "callers.toml"))
    lis = callers.identify("", ["lis.hospital.example"])
    assert (lis.name, lis.may_use("uti"), lis.may_use("ward")) == ("lis", True, False)


@pytest.mark.parametrize(
    ("specimen_id", "inputs"),
    [
        ("U1", "specimens.csv"),
        ("U5", "specimens.csv"),
        ("W1000", "stays.csv"),
        ("field.jpg", "field.jpg"),
    ],
)
def test_every_answer_of_an_audited_call_is_reproduced(store, audit_folder, specimen_id, inputs):
    (log,) = audit_folder.glob("*.jsonl")
    calls = [json.loads(line) for line in log.read_text().splitlines() if line]
    call = next(call for call in calls if call["specimens"][0]["id"] == specimen_id)
    where = "--audit-dir", audit_folder, "--models", store, "--inputs", INPUTS / inputs
    answers = json.loads(labwatt("audit", call["request_id"], *where, "--json").stdout)
    for answer, stored in zip(answers, call["specimens"], strict=True):
        assert_holds(answer, stored)
        assert (answer["caller"], answer["model"]) == ("analyst", call["model"])
        assert answer["check"] == "inputs confirmed, answer reproduced"
