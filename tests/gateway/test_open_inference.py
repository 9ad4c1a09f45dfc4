import queue

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import triton_to_np_dtype

from labwatt.lab.schema import Field
from labwatt_client import predict_request, specimen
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
    array = np.array(values, triton_to_np_dtype(datatype))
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


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ([f"other{number}" for number in range(400)], "400 input tensors, but the task has 3"),
        (["wbc", "other"], "no field 'other'"),
        (["wbc", "WBC", "ph"], "'wbc' and 'WBC' are the same field"),
    ],
)
def test_tensors_that_are_no_fields_fail_the_call_before_they_are_read(server, names, words):
    infer = service_pb2.ModelInferRequest(model_name=TASK)
    infer.outputs.add(name="refusal")
    for name in names:
        # These would be the wrong size, were they read.
        infer.inputs.add(name=name, datatype="INT16", shape=[10_000])
        infer.raw_input_contents.append(bytes(10_000))
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as failure:
        service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(infer)
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert words in failure.value.details()


@pytest.fixture(scope="module")
def chemistry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chemistry")
    glucose = Field(name="Glucose", kind="number", unit="mmol/L", numbers={"trace": 0.5})
    coded = Field(name="ph", kind="number", required=False, missing=("-9",))
    add_version(folder, fields=(glucose, coded, Field(name="n", kind="grade", words=("1", "3"))))
    with serving(folder) as service:
        yield service


@pytest.mark.parametrize(
    ("name", "values", "datatype", "unit"),
    [
        ("Glucose", [5.5, np.nan, 7.25], "FP32", ""),
        ("Glucose", [90.1, 200.7, np.nan], "FP64", "mg/dL"),
        ("glucose (mg/dL)", [90, 200, 91], "INT16", ""),
        ("Glucose", [5, 6, 7], "FP32", "furlongs"),
        ("Glucose", ["5,5", "<2", "7 H"], "BYTES", "mmol/L"),
        ("Glucose", ["5.5", "90 mg/dL", "trace"], "BYTES", ""),
        ("Glucose", ["5.5", "haemolysed", ""], "BYTES", ""),
        ("Glucose", ["5.5", "sweet", "6"], "BYTES", ""),
        ("ph", [6, -9, np.nan], "FP32", ""),
        ("ph", ["6", "not done", ""], "BYTES", ""),
        ("n", [3, 1, 3], "FP32", ""),
        ("n", [3, 0, 1], "INT64", ""),
    ],
)
def test_a_tensor_is_read_as_named_values_are(chemistry, name, values, datatype, unit):
    others = {"Glucose": 5.0, "ph": 6.0, "n": 1.0}
    del others[next(key for key in others if name.lower().startswith(key.lower()))]
    column = tensor(name, values, datatype)
    if unit:
        column._get_tensor().parameters["unit"].string_param = unit
    inputs = [column, *(tensor(key, [value] * 3) for key, value in others.items())]
    outputs = ("probability", "missing_fields", "refusal")
    with triton.InferenceServerClient(chemistry.address) as client:
        result = client.infer(TASK, inputs, outputs=list(map(triton.InferRequestedOutput, outputs)))

    given = [None if value != value else value for value in values]
    specimens = [specimen("", others | {name: (value, unit)}) for value in given]
    with chemistry.client() as client:
        named = client.predict(predict_request(TASK, specimens)).results
    assert np.nan_to_num(result.as_numpy("probability")).tolist() == [
        each.prediction.probability for each in named
    ]
    assert result.as_numpy("refusal").tolist() == [each.refusal.message.encode() for each in named]
    assert result.as_numpy("missing_fields").tolist() == [
        "; ".join(each.prediction.missing_fields).encode() for each in named
    ]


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
        ([tensor("features", [["1"] * 3], "BYTES")], {}, "send it as numbers"),
        ([tensor("features", [ROW])], {"min_auroc": True}, "wrong type"),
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
