"""The audit log says why each call was made."""

import numpy as np
import pytest
import tritonclient.grpc as triton
from grpc import StatusCode

from labwatt.gateway.audit.records import find_answers, purpose_of
from labwatt_client import pb, predict_request, specimen
from tests.support.bundles import ROW, TASK, VALUES, request
from tests.support.servers import outcome, serving


@pytest.fixture(scope="module")
def audit_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@pytest.fixture(scope="module")
def gateway(store, audit_dir):
    with serving(store, "--audit-dir", audit_dir) as service:
        yield service


def purposes(audit_dir, wanted_id):
    return [answer.purpose for answer in find_answers(audit_dir, wanted_id, {}, pytest.fail)]


def test_calls_that_arrive_together_each_keep_their_purpose(gateway, audit_dir):
    marks = [
        ("care", {}, {}),
        ("care", {}, {"request_id": "verify-17"}),
        ("verification", {}, {"request_id": "verify"}),
        ("load test", {}, {"request_id": "loadtest"}),
        ("load test", {"purpose": pb.PURPOSE_LOAD_TEST}, {}),
        ("verification", {"purpose": pb.PURPOSE_VERIFICATION}, {}),
        ("trial", {"allow_trial": True}, {"version": "2"}),
        ("verification", {"allow_trial": True}, {"version": "2", "request_id": "verify"}),
    ]
    requests = [
        predict_request(TASK, [specimen(f"P{n}", VALUES)], pb.Constraints(**constraints), **more)
        for n, (_, constraints, more) in enumerate(marks)
    ]
    with gateway.client() as client:
        list(client.predict_stream(requests * 10))
        assert outcome(client.predict, request(purpose=99)) == StatusCode.INVALID_ARGUMENT
    for n, (expected, _, _) in enumerate(marks):
        assert purposes(audit_dir, f"P{n}") == [expected] * 10


def test_open_inference_takes_a_purpose_as_a_parameter(gateway, audit_dir):
    features = triton.InferInput("features", [1, 3], "FP32").set_data_from_numpy(np.float32([ROW]))
    with triton.InferenceServerClient(gateway.address) as client:
        # The second round is answered from the remembered forms.
        for parameters in [{"purpose": "load_test"}, {}, {"purpose": "verification"}] * 2:
            client.infer(TASK, [features], request_id="outside", parameters=parameters)
        with pytest.raises(triton.InferenceServerException, match="verification or load_test"):
            client.infer(TASK, [features], parameters={"purpose": "shadow"})
    assert purposes(audit_dir, "outside") == ["load test", "care", "verification"] * 2


def test_a_line_of_format_1_is_known_by_its_request_id():
    found = [purpose_of({"request_id": each}) for each in ("verify", "loadtest", "9f2c-1")]
    assert found == ["verification", "load test", "care"]
