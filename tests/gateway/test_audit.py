import json
import os
import resource
import stat
import sys

import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc import StatusCode

from labwatt_client import pack, pb, predict_request, specimen
from tests.support.bundles import ROW, TASK, VALUES, probability, request
from tests.support.servers import call_error, eventually, failure, labwatt, outcome, serving


def records(folder):
    lines = (line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines())
    return [json.loads(line) for line in lines if line]


@pytest.fixture(scope="module")
def audited(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit") / "log"
    with serving(store, "--audit-dir", folder) as server, server.client() as client:
        specimens = [
            specimen("refused", VALUES | {"nitrite": "mauve"}),
            specimen("named", VALUES | {"wbc": 987.25}),
        ]
        client.predict(predict_request(TASK, specimens, request_id="first"))
        packed = pack(client.task(TASK), [ROW, ROW], ["twin", "packed"])
        client.predict(predict_request(TASK, packed, pb.Constraints(allow_trial=True), version="2"))
        server.process.kill()
    return folder


def test_an_answer_is_on_record_when_it_leaves_and_holds_no_lab_value(audited):
    first, second = records(audited)
    assert first.items() >= {
        *{"format_version": 2, "caller": "anonymous", "request_id": "first", "task": TASK}.items(),
        *{"version": "1", "model": "lean", "route": "default", "cutoff": 0.5}.items(),
    }
    assert first["joules"] > 0
    assert first["specimens"][0]["refusal"] == "unreadable_value"
    twin, packed = second["specimens"]
    assert (packed["label"], packed["score"]) == ("positive", pytest.approx(probability(shift=1)))
    assert twin["digest"] != packed["digest"]
    for path in audited.iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert not any(value in path.read_text() for value in ("mauve", "987.25"))


@pytest.mark.parametrize(
    ("key", "row", "status", "words"),
    [
        ("named", "987.25,6,positive", 0, "answer reproduced"),
        ("packed", "12.0,6,POSITIVE", 0, "answer reproduced"),
        ("refused", "12,6,mauve", 0, "answer reproduced"),
        ("packed", "12.1,6,positive", 1, "NOT the inputs"),
        ("refused", "12,6,lilac", 1, "NOT the inputs"),
    ],
)
def test_the_inputs_again_reproduce_the_answer(audited, store, tmp_path, key, row, status, words):
    inputs = tmp_path / "specimens.csv"
    inputs.write_text(f"id,wbc,ph,nitrite\nother,1,5,negative\n{key},{row}\n")
    options = ["--audit-dir", audited, "--inputs", inputs, "--models", store]
    result = labwatt("audit", key, *options, check=False)
    assert (result.returncode, words in result.stdout) == (status, True), result


def test_a_call_that_a_refusal_fails_has_no_answer_on_record(store, tmp_path):
    ids = triton.InferInput("specimen_id", [2], "BYTES")
    features = triton.InferInput("features", [2, 3], "FP32")
    inputs = [
        ids.set_data_from_numpy(np.array(["sound", "bad"], object)),
        features.set_data_from_numpy(np.float32([(12, np.nan, 1), (-5, 6, 1)])),
    ]
    with (
        serving(store, "--audit-dir", tmp_path) as server,
        triton.InferenceServerClient(server.address) as client,
    ):
        with pytest.raises(triton.InferenceServerException, match="Specimen 1 was refused"):
            client.infer(TASK, inputs)
        client.infer(TASK, inputs, outputs=[triton.InferRequestedOutput("refusal")])
        # Alerts divide the gaps by the predictions, so both must be of the same specimens.
        assert server.metric("labwatt_predictions_total") == 1
        assert server.metric("labwatt_missing_values_total") == 1
        assert server.metric("labwatt_refusals_total") == 2
    listed = [[each["id"] for each in call["specimens"]] for call in records(tmp_path)]
    assert listed == [["bad"], ["sound", "bad"]]

    table = tmp_path / "specimens.csv"
    table.write_text("id,wbc,ph,nitrite\nbad,-5,6,positive\n")
    replay = labwatt("audit", "bad", "--audit-dir", tmp_path, "--inputs", table, "--models", store)
    assert replay.stdout.count("answer reproduced") == 2


def test_answers_are_found_by_either_id(audited):
    found = json.loads(labwatt("audit", "first", "--audit-dir", audited, "--json").stdout)
    assert [answer["id"] for answer in found] == ["refused", "named"]
    assert "no answer for 'nobody'" in failure("audit", "nobody", "--audit-dir", audited)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_no_answer_leaves_while_the_log_cannot_be_written(store, tmp_path):
    with serving(store, "--audit-dir", tmp_path) as server, server.client(retry=False) as client:
        client.predict(request())
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
        error = call_error(client.predict, request())
        assert (error.code, "audit log" in str(error)) == (StatusCode.UNAVAILABLE, True)
        assert not client.status().ready

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        eventually(lambda: outcome(client.predict, request()) != StatusCode.UNAVAILABLE)
        assert len(records(tmp_path)) == 2


@pytest.mark.parametrize(("options", "kept"), [([], True), (["--audit-retention-days=30"], False)])
def test_files_are_deleted_only_past_a_configured_retention(store, tmp_path, options, kept):
    old, recent, other = (tmp_path / n for n in ("audit-1.jsonl", "audit-2.jsonl", "notes.jsonl"))
    for path in (old, recent, other):
        path.touch()
    for path in (old, other):
        os.utime(path, (0, 0))
    with serving(store, "--audit-dir", tmp_path, *options):
        assert (old.exists(), recent.exists(), other.exists()) == (kept, True, True)
