"""A version that is not in service answers only in a trial."""

import hashlib
import shutil

import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc import StatusCode

from labwatt import promote
from labwatt.bundle.store import Store
from labwatt.gateway.audit.records import find_answers
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.local import LocalClient
from labwatt_client import pb
from tests.support.bundles import ROW, TASK, add_version, probability, request
from tests.support.servers import call_error, eventually, labwatt, outcome, serving

SUPERSEDED, LIVE, ROLLED_BACK, NEVER_PROMOTED = "1234"
CLASSES = "negative", "positive"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trials") / "models"
    for shift in range(4):
        add_version(folder, shift=shift)
    promote(folder, TASK, SUPERSEDED, only="lr")
    for version in (LIVE, ROLLED_BACK, "previous"):
        promote(folder, TASK, version)
    return folder


@pytest.fixture(scope="module")
def gateway(models):
    callers = models.parent / "callers.toml"
    with callers.open("w") as file:
        for name, right in (("lis", ""), ("analyst", "trials = true")):
            digest = hashlib.sha256(name.encode()).hexdigest()
            print(f'[[callers]]\nname = "{name}"\ntoken_sha256 = "{digest}"\n{right}', file=file)
    with serving(models, "--callers", callers, "--audit-dir", models.parent / "audit") as service:
        yield service


def audited_as_trial(folder, response):
    (answer,) = find_answers(folder, response.request_id, {}, pytest.fail)
    return answer.purpose == "trial"


@pytest.mark.parametrize(
    ("version", "words"), [(ROLLED_BACK, "was rolled back"), (NEVER_PROMOTED, "was not promoted")]
)
def test_a_trial_must_be_asked_for_and_allowed_and_is_marked(gateway, models, version, words):
    plain, trial = request(version=version), request(version=version, allow_trial=True)
    with gateway.client(token="analyst") as analyst, gateway.client(token="lis") as lis:
        response = analyst.predict(trial)
        for client in (analyst, lis):
            error = call_error(client.predict, plain)
            assert (error.code, words in str(error)) == (StatusCode.FAILED_PRECONDITION, True)
        assert outcome(lis.predict, trial) == StatusCode.PERMISSION_DENIED
        assert lis.task(TASK, version).trial_only
    expected = probability(shift=int(version) - 1)
    assert response.results[0].prediction.probability == pytest.approx(expected)
    assert response.trial
    assert audited_as_trial(models.parent / "audit", response)


@pytest.mark.parametrize(("version", "model"), [(LIVE, "lean"), (SUPERSEDED, "lr")])
@pytest.mark.parametrize("allow_trial", [False, True])
def test_a_version_in_service_answers_within_its_limit(
    gateway, models, version, model, allow_trial
):
    with gateway.client(token="lis") as lis:
        response = lis.predict(request(version=version, allow_trial=allow_trial))
        left_out = request(version=SUPERSEDED, model="lean", allow_trial=allow_trial)
        assert outcome(lis.predict, left_out) == StatusCode.NOT_FOUND
    assert (response.version, response.model, response.trial) == (version, model, False)
    assert not audited_as_trial(models.parent / "audit", response)


def test_open_inference_has_the_same_trials(gateway):
    features = triton.InferInput("features", [1, 3], "FP32").set_data_from_numpy(np.float32([ROW]))
    headers = {"authorization": "Bearer analyst"}
    with triton.InferenceServerClient(gateway.address) as client:

        def infer(version, **parameters):
            result = client.infer(TASK, [features], version, headers=headers, parameters=parameters)
            return result.get_response()

        with pytest.raises(triton.InferenceServerException, match="only in a trial"):
            infer(ROLLED_BACK)
        assert infer(ROLLED_BACK, allow_trial=True).parameters["trial"].bool_param
        assert "trial" not in infer(SUPERSEDED).parameters
        ready = [client.is_model_ready(TASK, version, headers) for version in "1234"]
        assert ready == [True, True, False, False]


def test_predict_asks_a_server_for_a_trial_only_when_told_to(gateway, tmp_path):
    (tmp_path / "token").write_text("analyst")
    (tmp_path / "today.csv").write_text("id,wbc,ph,nitrite\nS1,12,6,positive\n")
    command = ["predict", "today.csv", "--task", TASK, "--version", NEVER_PROMOTED]
    command += ["--server", gateway.address, "--token-file", "token"]
    refused = labwatt(*command, cwd=tmp_path, check=False)
    assert (refused.returncode, "--allow-trial" in refused.stderr) == (1, True)
    assert "S1,positive" in labwatt(*command, "--allow-trial", cwd=tmp_path).stdout


def test_the_owner_of_the_store_tries_a_version_by_naming_it(models, tmp_path):
    with LocalClient(models, AuditSettings(audit_dir=tmp_path)) as local:
        assert local.task(TASK, NEVER_PROMOTED).trial_only
        response = local.predict(request(version=NEVER_PROMOTED))
    assert response.trial
    assert audited_as_trial(tmp_path, response)


def test_a_replica_that_has_not_seen_a_promotion_answers_a_call_pinned_to_it(models, tmp_path):
    folder = shutil.copytree(models, tmp_path / "models")
    with serving(folder, "--poll-seconds=3600") as server, server.client() as client:
        assert client.predict(request(version="4", allow_trial=True)).trial
        promote(folder, TASK, "4")
        assert not client.predict(request(version="4")).trial


def test_a_rolled_back_version_stops_even_if_its_replacement_is_broken(models, tmp_path):
    folder = shutil.copytree(models, tmp_path / "models")
    store = Store(folder)
    with serving(folder, "--poll-seconds=0.05") as server, server.client(retry=False) as client:
        assert client.predict(request()).version == LIVE
        (folder / TASK / SUPERSEDED / "graphs/lr.onnx").write_bytes(b"")
        store.set_live(TASK, store.live(TASK).promoting(SUPERSEDED))
        eventually(lambda: outcome(client.predict, request()) == StatusCode.UNAVAILABLE)
        assert outcome(client.predict, request(version=LIVE)) == StatusCode.FAILED_PRECONDITION
        image = pb.DetectRequest(task=TASK, version=LIVE)
        assert outcome(client.detect, image) == StatusCode.FAILED_PRECONDITION


def test_verify_asks_a_server_for_a_trial(gateway, tmp_path):
    (tmp_path / "token").write_text("analyst")
    rows = [f"S{n},{n % 2 * 40 + n % 7},1,negative,{CLASSES[n % 2]}\n" for n in range(200)]
    (tmp_path / "site.csv").write_text("id,wbc,ph,nitrite,culture\n" + "".join(rows))
    command = ["verify", "site.csv", "--task", TASK, "--target", "culture", "--version", "4"]
    where = "--server", gateway.address, "--token-file", "token"
    assert "meets" in labwatt(*command, *where, cwd=tmp_path, check=False).stdout
