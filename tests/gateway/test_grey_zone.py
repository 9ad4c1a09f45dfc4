"""A probability in the grey zone is an indeterminate refusal, through every way in."""

import json

import numpy as np
import pytest
import tritonclient.grpc as triton

import labwatt
from labwatt.backends.formats import load_runtime
from labwatt.bundle.store import Store
from labwatt.gateway.kinds.table import TableKind
from labwatt_client import RefusedError, pack, pb, predict_request, probabilities_of, specimen
from tests.support import servers
from tests.support.bundles import DEFAULT, TASK, WEIGHTS, add_version, probability

RULE_OUT = 0.2
NEGATIVE, GREY, IMPOSSIBLE, POSITIVE = (1, 5, 0), (12, 6, 0), (5000, 6, 0), (12, 6, 1)
ROWS = [GREY, NEGATIVE, IMPOSSIBLE, GREY, POSITIVE]
INDETERMINATE = pb.REFUSAL_CODE_INDETERMINATE


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    add_version(folder, rule_out=RULE_OUT)
    return folder


@pytest.fixture(scope="module")
def audit_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@pytest.fixture(scope="module")
def server(store, audit_folder):
    with servers.serving(store, "--audit-dir", audit_folder) as service:
        yield service


def named(rows):
    return [
        specimen(f"S{number}", {"wbc": wbc, "ph": ph, "nitrite": ("negative", "positive")[nitrite]})
        for number, (wbc, ph, nitrite) in enumerate(rows)
    ]


def test_the_metrics_count_an_indeterminate_answer_apart(server, client):
    def counts():
        names = "predictions", "indeterminates", "refusals"
        return np.array([server.metric(f"labwatt_{name}_total") for name in names])

    before = counts()
    client.predict(predict_request(TASK, named([*ROWS, GREY])))
    assert (counts() - before).tolist() == [2, 3, 1]


def test_named_results_keep_their_own_explanations(client):
    request = predict_request(TASK, named(ROWS), pb.Constraints(model="lr"), explain=True)
    grey, negative, impossible, _, positive = client.predict(request).results
    assert grey.refusal.code == INDETERMINATE
    assert grey.refusal.probability == pytest.approx(probability("lr", GREY))
    assert not impossible.refusal.HasField("probability")
    for result, row, label in (negative, NEGATIVE, "negative"), (positive, POSITIVE, "positive"):
        assert (result.prediction.label, result.prediction.cutoff) == (label, 0.5)
        contribution = result.prediction.explanation.contributions["wbc"]
        assert contribution == pytest.approx(row[0] * WEIGHTS[0])


def test_a_stream_goes_on_after_an_indeterminate_answer(client):
    requests = [predict_request(TASK, named([row])) for row in (GREY, POSITIVE)]
    grey, positive = (response.results[0] for response in client.predict_stream(requests))
    assert (grey.refusal.code, positive.prediction.label) == (INDETERMINATE, "positive")


@pytest.mark.parametrize("rows", [ROWS, [GREY]], ids=["mixed", "all indeterminate"])
def test_packed_results_have_no_entry_to_read_as_negative(client, rows):
    packed_rows, constraints = pack(client.task(TASK), rows), pb.Constraints(model="lr")
    request = predict_request(TASK, packed_rows, constraints, explain=True, packed_response=True)
    response = client.predict(request)
    labelled = [position for position, row in enumerate(rows) if row in (NEGATIVE, POSITIVE)]
    assert response.packed.positions == labelled
    expected = [probability("lr", rows[position]) for position in labelled]
    assert response.packed.probabilities == pytest.approx(expected)
    assert len(response.packed.contributions) == 4 * len(WEIGHTS) * len(labelled)
    assert response.packed.refusals[0].code == INDETERMINATE
    with pytest.raises(RefusedError, match="Indeterminate"):
        probabilities_of(response)


def test_calls_that_share_a_run_get_their_own_answers_and_pay_for_indeterminate_ones(store):
    bundle = Store(store).bundle(TASK, "1")
    kind, model = TableKind(bundle.manifest.spec), bundle.model(DEFAULT)
    calls = [kind.matrix_rows(np.float32(rows).tobytes()) for rows in (ROWS[:3], ROWS[3:])]
    reading = kind.read_rows(calls)
    output = load_runtime(model, bundle.manifest.spec).run(reading.tensors)
    first, second = kind.conclude(reading, output, model.card).split(calls)
    assert (first.labels, second.labels) == ([None, "negative", None], [None, "positive"])
    assert (first.reading.model_rows, second.reading.model_rows) == (2, 2)
    assert second.to_response().results[0].refusal.code == INDETERMINATE


def test_open_inference_gives_no_number_and_fails_a_caller_that_cannot_see_refusals(server):
    features = triton.InferInput("features", [2, 3], "FP32")
    features.set_data_from_numpy(np.float32([GREY, POSITIVE]))
    outputs = [triton.InferRequestedOutput(name) for name in ("probability", "label", "refusal")]
    with triton.InferenceServerClient(server.address) as client:
        result = client.infer(TASK, [features], outputs=outputs)
        with pytest.raises(triton.InferenceServerException, match="Indeterminate"):
            client.infer(TASK, [features])
    np.testing.assert_allclose(result.as_numpy("probability"), [np.nan, probability()], atol=1e-6)
    assert result.as_numpy("label").tolist() == [b"", b"positive"]
    assert result.as_numpy("refusal")[0].startswith(b"Indeterminate: ")


def test_the_audit_log_keeps_the_score_and_can_reproduce_it(client, audit_folder, store, tmp_path):
    client.predict(predict_request(TASK, named([GREY]), request_id="grey"))
    lines = [
        line for file in audit_folder.glob("*.jsonl") for line in file.read_text().splitlines()
    ]
    [entry] = [json.loads(line) for line in lines if '"grey"' in line]
    [audited] = entry["specimens"]
    assert (audited["label"], audited["refusal"]) == (None, "indeterminate")
    assert audited["score"] == pytest.approx(probability(row=GREY))
    (tmp_path / "sent.csv").write_text("id,wbc,ph,nitrite\nS0,12,6,negative\n")
    replay = ["--inputs", tmp_path / "sent.csv", "--models", store, "--audit-dir", audit_folder]
    assert "reproduced" in servers.labwatt("audit", "grey", *replay).stdout


def test_predict_counts_them_apart_from_refusals(store, tmp_path):
    lines = [f"{wbc},{ph},{('negative', 'positive')[nitrite]}" for wbc, ph, nitrite in ROWS]
    (tmp_path / "today.csv").write_text("\n".join(["wbc,ph,nitrite", *lines]))
    results = labwatt.predict(tmp_path / "today.csv", task=TASK, models=store)
    assert results["probability"].isna().tolist() == [True, False, True, True, False]
    assert results.attrs["notices"][-2:] == [
        "2 of 5 specimens are indeterminate, and so have no label: see `refusal`.",
        "Refused 1 of 5 specimens: see `refusal`.",
    ]


def test_promoting_a_first_grey_zone_needs_force(tmp_path):
    add_version(tmp_path)
    add_version(tmp_path, rule_out=RULE_OUT)
    with pytest.raises(labwatt.LabwattError, match="refused as indeterminate"):
        labwatt.promote(tmp_path, TASK, "2")
