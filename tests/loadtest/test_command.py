import json

import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.workflows.load_requests import replayed
from labwatt.workflows.pages import check_replaceable
from labwatt_client import pb
from tests.support.bundles import MODELS, TASK
from tests.support.servers import failure, labwatt


@pytest.fixture
def specimens(tmp_path):
    path = tmp_path / "specimens.csv"
    path.write_text("id,wbc,ph,nitrite\na,12,6,positive\nb,1,7,negative\nc,40,,negative\n")
    return path


@pytest.fixture
def command(server, specimens):
    return "loadtest", specimens, "--task", TASK, "--server", server.address, "--duration=0.1"


def test_batches_under_a_constraint(command):
    result = json.loads(labwatt(*command, "--batch=8", "--min-auroc=0.8", "--json").stdout)
    assert result["models"] == {"lr": result["requests"]}
    assert (result["specimens"], result["errors"]) == (8 * result["requests"], 0)
    assert 0 < result["joules_per_request"] < result["joules_per_request_with_idle"]


def test_a_comparison_that_breaks_a_limit_still_reports(command, tmp_path):
    page = tmp_path / "load.html"
    options = "--compare", "--min-auroc=0.87", "--packed", "--max-energy-per-request=1nJ"
    result = labwatt(*command, *options, "--html", page, check=False)
    assert result.returncode == 3
    first_words = {row.partition(" ")[0] for row in result.stdout.splitlines()}
    assert first_words & set(MODELS) == {"lean", "forest"}
    assert "lr is left out" in result.stderr
    assert "forest: The energy per request was" in result.stderr
    assert "forest: The energy per request was" in page.read_text()
    check_replaceable(page)


def test_mistakes_are_named_before_any_load(command, specimens):
    assert "give one" in failure(*command, "--rate=5", "--concurrency=2")
    assert "cannot be written" in failure(*command, "--html", specimens)
    data = specimens.with_name("data.csv")
    data.write_text("id,wbc\n")
    assert "without losing what is there" in failure(*command, "--html", data)
    assert data.read_text() == "id,wbc\n"


def test_every_request_is_full_and_every_row_is_sent(server, specimens):
    with server.client() as client:
        requests = replayed(specimens, client.task(TASK), FileOptions(id="id"), 2, packed=False)
    assert [[each.id for each in r.specimens] for r in requests] == [["a", "b"], ["c", "a"]]


def test_a_detector_is_sent_a_folders_images(tmp_path):
    task = pb.Task(name="malaria", kind="image")
    with pytest.raises(InputError, match="no JPEG"):
        replayed(tmp_path, task, FileOptions(), 1, packed=False)
    (tmp_path / "field.png").write_bytes(b"pixels")
    (tmp_path / "notes.txt").write_text("not an image")
    assert replayed(tmp_path, task, FileOptions(), 1, packed=False) == [
        pb.DetectRequest(task="malaria", id="field.png", image=b"pixels", request_id="loadtest")
    ]
