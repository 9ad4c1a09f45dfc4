import queue

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.support.bundles import FIELDS, ROW, TASK, add_version, probability
from tests.support.servers import serving

Failure = triton.InferenceServerException


@pytest.fixture(scope="module")
def server(store):
    with serving(store) as service:
        yield service


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as client:
        yield client


def tensor(name, values, datatype="FP32"):
    array = np.array(values, {"FP32": np.float32, "INT64": np.int64, "BYTES": object}[datatype])
    return triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array)


def test_features_are_routed_and_charged(client):
    rows = [ROW, (1, np.nan, 0)]
    result = client.infer(TASK, [tensor("features", rows)], request_id="r1")
    assert result.as_numpy("probability") == pytest.approx([probability(row=r) for r in rows])
    assert result.as_numpy("label").tolist() == [b"positive", b"negative"]
    response = result.get_response()
    assert (response.id, response.model_version) == ("r1", "1")
    assert response.parameters["model"].string_param == "lean"
    assert response.parameters["joules"].double_param > 0


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("uti.weak", {}, probability("weak")),
        ("uti", {"parameters": {"min_auroc": 0.8}}, probability("lr")),
        ("uti", {"parameters": {"max_model_joules": 1}, "priority": 1}, probability("forest")),
        ("uti", {"model_version": "2", "parameters": {"allow_trial": True}}, probability(shift=1)),
    ],
)
def test_constraints(client, name, options, expected):
    result = client.infer(name, [tensor("features", [ROW])], **options)
    assert result.as_numpy("probability") == pytest.approx([expected])


def test_a_tensor_per_field(client):
    inputs = [
        tensor("nitrite", ["positive", "negative"], "BYTES"),
        tensor("wbc", [[12], [0]], "INT64"),
        tensor("ph", [6, np.nan]),
        tensor("specimen_id", ["a", "b"], "BYTES"),
    ]
    expected = [probability(), probability(row=(0, 0, 0))]
    assert client.infer(TASK, inputs).as_numpy("probability") == pytest.approx(expected)


def test_a_refusal_fails_the_call_unless_it_is_asked_for(client):
    inputs = [tensor("features", [ROW, (np.nan, 6, 1)])]
    with pytest.raises(Failure, match=r"Specimen 1 was refused\. .*wbc"):
        client.infer(TASK, inputs)
    outputs = [triton.InferRequestedOutput(name) for name in ("probability", "refusal")]
    result = client.infer(TASK, inputs, outputs=outputs)
    assert np.isnan(result.as_numpy("probability")).tolist() == [False, True]
    assert [b"wbc" in reason for reason in result.as_numpy("refusal")] == [False, True]


@pytest.mark.parametrize(
    ("inputs", "parameters", "words"),
    [
        ([tensor("features", [ROW])], {"min_aurco": 0.9}, "no parameter 'min_aurco'"),
        ([tensor("features", [ROW])], {"min_auroc": "high"}, "wrong type"),
        ([tensor("features", [ROW])], {"schema_hash": "old"}, "another schema"),
        ([tensor("features", [[1, 1]] * 3)], {}, r"shape \[specimens, 3\]"),
        ([tensor("features", [ROW], "INT64")], {}, "send it as FP32"),
        ([tensor("wbc", [1, 2]), tensor("ph", [6])], {}, "one value per specimen"),
        ([], {}, "a tensor per field"),
    ],
)
def test_bad_calls(client, inputs, parameters, words):
    with pytest.raises(Failure, match=words):
        client.infer(TASK, inputs, parameters=parameters)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("predict", [ROW]),
        ("input-0", [ROW, ROW]),
        ("input-0", ROW),
        ("float_input", [[ROW]]),
        ("Features", [ROW]),
        ("wbc", [ROW]),
    ],
)
def test_a_matrix_under_another_name_is_told_the_name(client, name, values):
    outputs = [triton.InferRequestedOutput("refusal")]
    with pytest.raises(Failure, match=rf"'{name}'.* named 'features'.*\[specimens, 3\]"):
        client.infer(TASK, [tensor(name, values)], outputs=outputs)


@pytest.mark.parametrize("values", [[ROW], ROW])
def test_the_matrix_does_not_come_with_other_tensors(client, values):
    with pytest.raises(Failure, match="cannot come with 'ph'"):
        client.infer(TASK, [tensor("features", values), tensor("ph", [6, 6, 6])])


def test_a_field_named_features_is_never_confused_with_the_matrix(tmp_path):
    wbc, *others = (field.model_copy(update={"required": False}) for field in FIELDS)
    add_version(tmp_path, fields=(wbc.model_copy(update={"name": "features"}), *others))
    outputs = [triton.InferRequestedOutput(name) for name in ("probability", "refusal")]
    with serving(tmp_path) as server, triton.InferenceServerClient(server.address) as client:

        def scores(*inputs):
            return client.infer(TASK, inputs, outputs=outputs).as_numpy("probability")

        assert scores(tensor("features", [ROW])) == pytest.approx([probability()])
        by_field = tensor("features", [12]), tensor("ph", [6]), tensor("nitrite", ["pos"], "BYTES")
        assert scores(*by_field) == pytest.approx([probability()])
        assert len(scores(tensor("features", [[12], [6], [1]]))) == 3
        with pytest.raises(Failure, match="one specimen or 3"):
            scores(tensor("features", ROW))


def test_typed_contents(server):
    infer = service_pb2.ModelInferRequest(model_name=TASK)
    infer.inputs.add(name="features", datatype="FP32", shape=[1, 3]).contents.fp32_contents[:] = ROW
    with grpc.insecure_channel(server.address) as channel:
        response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(infer)
    assert triton.InferResult(response).as_numpy("probability") == pytest.approx([probability()])


def test_a_stream_outlives_a_bad_request(client):
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put(error or result))
    for name in ("none", TASK):
        client.async_stream_infer(name, [tensor("features", [ROW])])
    assert "no task 'none'" in str(replies.get(timeout=30))
    assert replies.get(timeout=30).as_numpy("probability") == pytest.approx([probability()])


def test_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert [client.is_model_ready(n) for n in ("uti", "uti.lr", "uti.no")] == [True, True, False]
    assert client.get_server_metadata().name == "labwatt"
    assert client.get_model_metadata(TASK).inputs[0].shape == [-1, 3]
    assert client.get_model_config(TASK).config.output[1].name == "label"
