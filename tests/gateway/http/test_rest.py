"""Open Inference over REST, and what it shares with gRPC."""

import base64
import json
import os
import signal

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from google.protobuf import json_format
from google.protobuf.unknown_fields import UnknownFieldSet
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from labwatt_client import pb
from tests.support import detector
from tests.support.bundles import ROW, TASK, add_version, probability, request
from tests.support.servers import running, serving
from tests.support.web import fetch

INFER = f"/v2/models/{TASK}/infer"
JSON_LENGTH = "Inference-Header-Content-Length"


class Triton:
    """Triton's client for either transport, with its answers in one form."""

    def __init__(self, transport, server):
        self.module = getattr(tritonclient, transport)
        self.is_http = transport != "grpc"
        address = server.http_url.removeprefix("http://") if self.is_http else server.address
        self.client = self.module.InferenceServerClient(address)

    def infer(self, name, inputs, outputs=(), **options):
        tensors = []
        for input_name, (datatype, values) in inputs.items():
            array = np.array(values, triton_to_np_dtype(datatype))
            tensors.append(self.module.InferInput(input_name, list(array.shape), datatype))
            tensors[-1].set_data_from_numpy(array)
        wanted = list(map(self.module.InferRequestedOutput, outputs)) or None
        return self.client.infer(name, tensors, outputs=wanted, **options)

    def get(self, what, *arguments):
        method = getattr(self.client, f"get_{what}")
        return method(*arguments) if self.is_http else method(*arguments, as_json=True)


@pytest.fixture(params=["http", "grpc"])
def transport(request):
    return request.param


@pytest.fixture
def triton(transport, server):
    triton = Triton(transport, server)
    with triton.client:
        yield triton


def matrix(data=ROW, shape=(1, 3), datatype="FP32", **fields):
    tensor = {"name": "features", "shape": shape, "datatype": datatype, "data": data}
    return {"inputs": [tensor]} | fields


def data_of(answer):
    return {output["name"]: output["data"] for output in answer.json["outputs"]}


@pytest.mark.parametrize("datatype", ["FP32", "FP64", "FP16", "INT64", "UINT8"])
def test_a_matrix_of_any_numbers(triton, datatype):
    inputs = {"features": (datatype, [ROW, (1, 7, 0)])}
    result = triton.infer(TASK, inputs, parameters={"min_auroc": 0.8})
    expected = [probability("lr"), probability("lr", (1, 7, 0))]
    assert result.as_numpy("probability") == pytest.approx(expected)
    assert result.as_numpy("label").tolist() == [b"positive", b"negative"]


def test_json_and_binary_tensors_mix_and_may_be_compressed(server):
    http = tritonclient.http
    inputs = []
    for name, datatype, values, is_binary in (
        ("ph", "FP32", np.float32([6, np.nan]), False),
        ("wbc", "INT32", np.int32([12, 0]), True),
        ("nitrite", "BYTES", np.array(["positive", "negative"], object), True),
    ):
        inputs.append(http.InferInput(name, [2], datatype).set_data_from_numpy(values, is_binary))
    outputs = [http.InferRequestedOutput("probability", False), http.InferRequestedOutput("label")]
    with Triton("http", server).client as client:
        result = client.infer(
            TASK, inputs, "1", outputs, request_id="r1", request_compression_algorithm="gzip"
        )
    assert result.get_output("probability")["data"] == pytest.approx(
        [probability(), probability(row=(0, 0, 0))]
    )
    assert result.as_numpy("label").tolist() == [b"positive", b"negative"]
    assert result.get_response()["id"] == "r1"


@pytest.mark.parametrize("data", [ROW, [ROW]])
def test_plain_json_gives_the_very_probability_that_grpc_does(server, client, data):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = fetch(server, INFER, matrix(data, model_name=TASK), as_curl)
    expected = client.predict(request()).results[0].prediction.probability
    assert data_of(answer)["probability"] == [expected]
    parameters = answer.json["parameters"]
    assert float(parameters["joules_text"]) == pytest.approx(parameters["joules"])


@pytest.mark.parametrize("datatype", ["FP32", "INT8"])
def test_null_is_missing_and_a_refusal_is_no_number(server, datatype):
    body = matrix([[200, None, 1], [None, 6, 1]], (2, 3), datatype)
    assert "Specimen 1 was refused" in fetch(server, INFER, body).json["error"]
    body["outputs"] = [{"name": name} for name in ("probability", "missing_fields", "refusal")]
    data = data_of(fetch(server, INFER, body))
    assert data["probability"] == [pytest.approx(probability(row=(200, 0, 1))), None]
    assert data["missing_fields"][0] == "ph"
    assert ["wbc" in text for text in data["refusal"]] == [False, True]


@pytest.mark.parametrize("path", [INFER, f"/v2/models/{TASK}:fields/infer"])
def test_a_bare_matrix(server, path):
    answer = fetch(server, path, np.float32([ROW] * 2).tobytes(), {JSON_LENGTH: "0"})
    result = tritonclient.http.InferResult.from_response_body(
        answer.body, header_length=int(answer.headers[JSON_LENGTH])
    )
    assert result.as_numpy("probability") == pytest.approx([probability()] * 2)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "no body"),
        (matrix(parameter={"min_auroc": 0.99}), "no field 'parameter'"),
        (matrix(parameters={"min_auroc": [0.9]}), "must be text, a number"),
        (matrix(id=7), "'id' must be text"),
        (matrix(model_name="never"), "not the task that the URL names"),
        (matrix([12, True, 1]), "only numbers"),
        (matrix([12, "6", 1]), "only numbers"),
        (matrix([10**400, 6, 1]), "over 300 digits"),
        (matrix([1e300, 6, 1]), "was refused"),
        (matrix([12, 6]), "do not fit its shape"),
        (matrix([[12, 12], [6, 6], [1, 1]], (2, 3)), "do not fit its shape"),
        (matrix([[12, 6], [1, 12, 6, 1]], (2, 3)), "do not fit its shape"),
        (matrix(shape=(-1, 3)), "shape of whole numbers"),
        (matrix(shape=(2**64, 3)), "shape of whole numbers"),
        (matrix(datatype="float"), "send one of BOOL"),
        (matrix(datatype="BYTES"), "in quotes"),
        (matrix(None), "either data or binary_data_size"),
        ({"inputs": [7]}, "An input must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_could_be_misread_is_an_error(server, body, words):
    answer = fetch(server, INFER, body)
    assert answer.status == 400
    assert words in answer.json["error"]


@pytest.mark.parametrize(("size", "extra", "shift"), [(12, 1, 0), (16, 0, 0), (12, 0, 99)])
def test_binary_sizes_must_add_up(server, size, extra, shift):
    body = matrix(None)
    body["inputs"][0]["parameters"] = {"binary_data_size": size}
    text = json.dumps(body).encode()
    sent = text + np.float32(ROW).tobytes() + bytes(extra)
    answer = fetch(server, INFER, sent, {JSON_LENGTH: str(len(text) + shift)})
    assert JSON_LENGTH in answer.json["error"]


def test_metadata_names_the_fields_and_allows_batches(triton):
    config = triton.get("model_config", TASK)
    config = config.get("config", config)
    assert config["max_batch_size"] == 10_000
    assert list(map(int, config["input"][0]["dims"])) == [3]
    fields = json.loads(config["parameters"]["fields"]["string_value"])
    assert [field["name"] for field in fields] == ["wbc", "ph", "nitrite"]
    assert fields[2]["words"] == ["negative", "positive"]


def listed_outputs(triton, name):
    """Returns the outputs that a tool would ask for, whichever description it reads."""
    names = [each["name"] for each in triton.get("model_metadata", name)["outputs"]]
    config = triton.get("model_config", name)
    assert [each["name"] for each in config.get("config", config)["output"]] == names
    return names


def test_asking_for_every_listed_output_never_hides_a_refusal(triton):
    with pytest.raises(InferenceServerException, match="Specimen 0 was refused"):
        triton.infer(TASK, {"features": ("FP32", [[np.nan, 6, 1]])}, listed_outputs(triton, TASK))


def test_a_tool_can_send_the_fields_that_are_listed(triton):
    name, values = "uti.lr:fields", {"wbc": 12, "ph": 6, "nitrite": "positive"}
    listed = triton.get("model_metadata", name)["inputs"]
    assert [each["name"] for each in listed] == list(values)
    inputs = {each["name"]: (each["datatype"], [[values[each["name"]]]]) for each in listed}
    result = triton.infer(name, inputs, listed_outputs(triton, name))
    assert result.as_numpy("probability") == pytest.approx([probability("lr")])


def test_grpc_metadata_has_only_what_every_client_can_parse(server):
    with Triton("grpc", server).client as client:
        assert not UnknownFieldSet(client.get_model_metadata(TASK))


def test_rest_metadata_has_plain_numbers_and_properties(server):
    metadata = fetch(server, f"/v2/models/{TASK}/versions/1").json
    assert metadata["inputs"] == [{"name": "features", "datatype": "FP32", "shape": [-1, 3]}]
    assert json.loads(metadata["properties"]["fields"])[0]["name"] == "wbc"
    assert fetch(server, "/v2/health/live").json == {"live": True}
    assert fetch(server, "/v2/health/ready").json == {"ready": True}


def test_statistics_and_the_index(triton):
    def counts():
        (model,) = triton.get("inference_statistics", "uti.forest")["model_stats"]
        calls = model["inference_stats"]["success"].get("count", 0)
        # perf_analyzer gives up unless this count grows too.
        assert model["inference_stats"]["queue"].get("count", 0) == calls
        return np.array([calls, model.get("inference_count", 0)], int)

    before = counts()
    for name in "uti.forest", "uti.lr":
        triton.infer(name, {"features": ("FP32", [ROW] * 5)})
    assert (counts() - before).tolist() == [1, 5]
    index = triton.get("model_repository_index")
    models = index if triton.is_http else index["models"]
    assert {each["name"]: each["state"] for each in models} == dict.fromkeys(
        ("grey", "never", TASK), "READY"
    )


def test_errors_outside_the_pipeline_are_counted_and_logged(triton, server):
    before = server.metric("labwatt_rejected_calls_total", code="NOT_FOUND")
    with pytest.raises(InferenceServerException, match="no task 'none'"):
        triton.get("model_metadata", "none")
    # The pipeline counts this one itself.
    with pytest.raises(InferenceServerException, match="no task 'none'"):
        triton.infer("none", {"features": ("FP32", [ROW])})
    assert server.metric("labwatt_rejected_calls_total", code="NOT_FOUND") == before + 1
    assert "Call rejected" in server.log()


def test_a_model_is_ready_only_while_it_can_answer(tmp_path):
    add_version(tmp_path, miscalibrated=("forest",))
    with running("backend", "trees", tmp_path, "--port=0") as trees:
        options = "--port=0", "--http-port=0", f"--trees={trees.address}"
        with running("gateway", tmp_path, *options) as gateway:

            def ready(name):
                return fetch(gateway, f"/v2/models/{name}/ready").status == 200

            assert list(map(ready, (TASK, "uti.forest", "uti.lr"))) == [True, False, False]
            assert data_of(fetch(gateway, INFER, matrix()))["label"] == ["positive"]
            os.kill(trees.process.pid, signal.SIGKILL)
            trees.process.wait()
            assert not ready(TASK)
            assert fetch(gateway, "/v2/repository/index", {"ready": True}).json == []


@pytest.fixture(scope="module")
def microscope(tmp_path_factory):
    with serving(detector.trained_detector(tmp_path_factory).store, "--http-port=0") as service:
        yield service


@pytest.fixture(scope="module")
def field(microscope):
    """An image's file, and what Detect finds in it."""
    image = detector.encoded(detector.new_smear()[0])
    with microscope.client() as client:
        found = client.detect(pb.DetectRequest(task=detector.TASK, image=image, threshold=0.25))
    assert found.detection.boxes
    return image, found.detection


def test_an_image_as_a_tensor(microscope, field, transport):
    image, expected = field
    triton = Triton(transport, microscope)
    with triton.client:
        assert triton.get("model_metadata", detector.TASK)["inputs"][0]["name"] == "image"
        inputs = {"image": ("BYTES", [image]), "specimen_id": ("BYTES", ["S1"])}
        result = triton.infer(detector.TASK, inputs, parameters={"threshold": 0.25})
        corners = [[box.x0, box.y0, box.x1, box.y1] for box in expected.boxes]
        assert result.as_numpy("boxes").tolist() == corners
        assert result.as_numpy("scores").tolist() == [box.score for box in expected.boxes]
        assert result.as_numpy("labels").tolist() == [box.label.encode() for box in expected.boxes]

        cut = {"image": ("BYTES", [image[:100]])}
        with pytest.raises(InferenceServerException, match="The image was refused"):
            triton.infer(detector.TASK, cut, listed_outputs(triton, detector.TASK))
        assert triton.infer(detector.TASK, cut, ["boxes", "refusal"]).as_numpy("refusal")[0]
        with pytest.raises(InferenceServerException, match="one image in a call"):
            triton.infer(detector.TASK, {"image": ("BYTES", [image] * 2)})


def test_an_image_in_json(microscope, field):
    image, expected = field
    text = base64.b64encode(image).decode()
    body = {"task": detector.TASK, "image": text, "threshold": 0.25}
    answer = fetch(microscope, "/v1/detect", body)
    assert json_format.Parse(answer.body, pb.DetectResponse()).detection == expected

    tensor = {"name": "image", "shape": [1], "datatype": "BYTES", "data": [text]}
    body = {"inputs": [tensor], "parameters": {"threshold": 0.25}}
    data = data_of(fetch(microscope, f"/v2/models/{detector.TASK}/infer", body))
    assert data["scores"] == [box.score for box in expected.boxes]
