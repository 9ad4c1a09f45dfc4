"""Calls that arrive together are answered together, and none is any the worse for it."""

import json
import os
import signal
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest
from onnx import TensorProto, helper, load_from_string, numpy_helper

from labwatt.bundle.store import Store
from labwatt_client import pack, pb, predict_request, specimen
from labwatt_client.stubs import open_inference_pb2 as oip
from tests.support.bundles import (
    ROW,
    TASK,
    VALUES,
    add_version,
    draft,
    logistic_graph,
    probability,
    profile,
    request,
)
from tests.support.servers import call_error, eventually, running, serving

pytestmark = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")

PREDICT = "/labwatt.v1.DiagnosticsService/Predict"
INFER = "/inference.GRPCInferenceService/ModelInfer"


@contextmanager
def connected(server):
    """Yields a function that starts a call, on a connection that is already open."""
    with grpc.insecure_channel(server.address) as channel:
        grpc.channel_ready_future(channel).result(60)

        def start(message):
            is_ours = isinstance(message, pb.PredictRequest)
            parse = (pb.PredictResponse if is_ours else oip.ModelInferResponse).FromString
            method = channel.unary_unary(PREDICT if is_ours else INFER, None, parse)
            return method.future(message.SerializeToString(), timeout=120)

        yield start


@contextmanager
def frozen(service, *child):
    """Stops a service, or one of its children, so that calls pile up in its socket."""
    pid = service.child_pid(*child) if child else service.process.pid
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def without_receipt(call):
    """A call's response or its failure, but for the energy, which depends on its company."""
    if error := call.exception():
        return error.code(), error.details()
    response = call.result()
    if isinstance(response, pb.PredictResponse):
        assert response.receipt.joules > response.receipt.model_joules >= 0
        response.ClearField("receipt")
    else:
        for name in "joules", "model_joules", "joules_text":
            del response.parameters[name]
    return response


def inference(rows, model=TASK, outputs=("probability", "label", "refusal", "missing_fields")):
    infer = oip.ModelInferRequest(model_name=model)
    infer.inputs.add(name="features", datatype="FP32", shape=np.shape(rows))
    infer.raw_input_contents.append(np.float32(rows).tobytes())
    for name in outputs:
        infer.outputs.add(name=name)
    return infer


def mixed_requests(task):
    """Yields 32 requests, no two of which have the same values or the same id."""
    lr, floor = pb.Constraints(model="lr"), pb.Constraints(min_auroc=0.86)
    for wbc in (3, 20):
        named, row = VALUES | {"wbc": wbc}, (wbc, 6, 1)
        gappy, impossible = (wbc + 1, np.nan, 0), (-wbc, 6, 1)
        unreadable = specimen("unreadable", named | {"nitrite": "mauve"})
        packed = pack(task, [impossible, gappy, row], ["a", "b", "c"])
        yield predict_request(TASK, [specimen("plain", named)])
        yield predict_request(TASK, [unreadable, specimen("second", named | {"ph": 5})])
        yield predict_request(TASK, [specimen("no ph", named | {"ph": None})], floor)
        yield predict_request(TASK, [specimen("x" * 257, named)], lr)
        yield predict_request(TASK, [specimen("by lr", named | {"ph": 7})], lr)
        yield predict_request(TASK, [specimen("why", named | {"ph": 8})], lr, explain=True)
        yield predict_request(TASK, packed)
        yield predict_request(TASK, packed, packed_response=True)
        yield predict_request(TASK, pack(task, [impossible]))
        yield predict_request(TASK, pb.PackedSpecimens(schema_hash="old", features=bytes(12)))
        yield predict_request(TASK, [specimen("a", named)], pb.Constraints(min_auroc=0.99))
        yield inference([(wbc + 2, 6, 0)])
        yield inference([(wbc + 3, 6, 0)])
        yield inference([gappy, impossible, row])
        yield inference([(wbc + 4, 6, 0)], f"{TASK}.lr")
        yield inference([(wbc, 6)])


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_concurrent_callers_get_their_solo_answers_and_a_record_each(tmp_path, options):
    add_version(tmp_path / "models")
    audit = tmp_path / "audit"
    with (
        serving(tmp_path / "models", "--audit-dir", audit, *options) as server,
        server.client() as client,
        connected(server) as start,
    ):
        requests = list(mixed_requests(client.task(TASK)))
        for number, each in enumerate(requests):
            setattr(each, "id" if hasattr(each, "id") else "request_id", f"call {number}")
        alone = [without_receipt(start(each)) for each in requests]
        answered = sum(not isinstance(each, tuple) for each in alone)
        assert (len(requests), answered) == (32, 24)
        assert server.metric("labwatt_batches_total") == answered

        with frozen(server, *["gateway"] if options else []):
            calls = [start(each) for each in requests]
        assert [without_receipt(call) for call in calls] == alone
        assert server.metric("labwatt_requests_total") == 2 * answered
        assert server.metric("labwatt_batches_total") < 2 * answered
        assert server.metric("labwatt_predictions_total") == 2 * 28

    lines = (line for path in audit.glob("*.jsonl") for line in path.read_text().split("\n"))
    varying = ("time", "joules", "chain", "seal")
    records = Counter(
        json.dumps({key: value for key, value in json.loads(line).items() if key not in varying})
        for line in filter(None, lines)
    )
    assert list(records.values()) == [2] * answered


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_a_row_that_breaks_the_model_fails_only_its_own_call(tmp_path, options):
    whole = draft()
    zeros = {"features": np.zeros((1, 3), np.float32)}
    halves = {"probabilities": np.float32([[0.5, 0.5]])}
    graph = logistic_graph((3e38, -3e38, 0), 0)
    models = [
        replace(model, graph=graph, check_inputs=zeros, check_outputs=halves)
        for model in whole.models
    ]
    Store(tmp_path).add(replace(whole, models=models), "")
    harmless = request(VALUES | {"wbc": 0, "ph": 0})
    with serving(tmp_path, *options) as server, connected(server) as start:
        start(harmless).result()
        with frozen(server, *["gateway"] if options else []):
            calls = [start(request() if number == 4 else harmless) for number in range(9)]
        broken = calls.pop(4).exception()
        assert broken.code() == grpc.StatusCode.INTERNAL
        assert "gave no number" in broken.details()
        assert {call.result().results[0].prediction.probability for call in calls} == {0.5}


@pytest.mark.parametrize("options", [[], ["--split"]])
def test_receipts_add_up_to_the_energy_that_the_processes_counted(store, options):
    with serving(store, *options) as server, server.client() as client, connected(server) as start:
        task = client.task(TASK)
        requests = [
            predict_request(TASK, pack(task, [ROW] * rows)) for rows in (1, 1, 100, 200)
        ] * 8

        def receipts(rounds):
            joules = 0
            for _ in range(rounds):
                calls = [start(each) for each in requests]
                joules += sum(call.result().receipt.joules for call in calls)
            return joules

        def counted():
            busy = (each for each in client.status().energy if each.service in ("gateway", "trees"))
            return sum(each.request_joules for each in busy)

        receipts(20)
        before, charged = counted(), receipts(60)
        assert charged == pytest.approx(counted() - before, rel=0.05)


def test_a_large_call_pays_for_its_own_translation(store):
    infer = oip.ModelInferRequest(model_name=TASK)
    numbers = [str(number).encode() for number in np.linspace(5, 7, 5000)]
    for name, texts in ("wbc", numbers), ("ph", numbers), ("nitrite", [b"negative"] * 5000):
        tensor = infer.inputs.add(name=name, datatype="BYTES", shape=[len(texts)])
        tensor.contents.bytes_contents.extend(texts)
    with serving(store) as server, server.client() as client, connected(server) as start:
        start(infer).result()
        before = client.status().energy[0].request_joules
        charged = sum(start(infer).result().parameters["joules"].double_param for _ in range(4))
        assert charged == pytest.approx(client.status().energy[0].request_joules - before, rel=0.2)


def endless_graph(graph):
    """The graph, but with a loop of a trillion turns for each unit of the features' sum."""
    model, info = load_from_string(graph), helper.make_tensor_value_info
    body = helper.make_graph(
        [helper.make_node("Identity", ["on"], ["still"]), helper.make_node("Abs", ["x"], ["y"])],
        "turn",
        [info("turn", TensorProto.INT64, []), info("on", TensorProto.BOOL, []), info("x", 1, None)],
        [info("still", TensorProto.BOOL, []), info("y", TensorProto.FLOAT, None)],
    )
    model.graph.node[-1].output[0] = "at once"
    model.graph.initializer.append(numpy_helper.from_array(np.array(1e12, np.float32), "many"))
    nodes = [
        helper.make_node("ReduceSum", ["features"], ["sum"], keepdims=0),
        helper.make_node("Mul", ["sum", "many"], ["product"]),
        helper.make_node("Cast", ["product"], ["turns"], to=TensorProto.INT64),
        helper.make_node("Loop", ["turns", "", "at once"], ["probabilities"], body=body),
    ]
    model.graph.node.extend(nodes)
    return model.SerializeToString()


def test_slow_calls_on_every_thread_do_not_hold_up_a_small_one(tmp_path):
    whole = draft()
    *quick, forest = whole.models
    zeros = {"features": np.zeros((1, 3), np.float32)}
    positive = probability("forest", (0, 0, 0))
    expected = {"probabilities": np.float32([[1 - positive, positive]])}
    endless = replace(
        forest, graph=endless_graph(forest.graph), check_inputs=zeros, check_outputs=expected
    )
    costs = whole.profile.costs | profile({"forest": 1}, seconds=0.1).costs
    slow_forest = whole.profile.model_copy(update={"costs": costs})
    Store(tmp_path).add(replace(whole, models=[*quick, endless], profile=slow_forest), "")
    with serving(tmp_path, "--threads=1") as server, connected(server) as start:
        try:
            with frozen(server):
                slow = [start(request(model="forest")) for _ in range(3)]
                beside = start(request())
            assert beside.result().model == start(request()).result().model == "lean"
            assert not any(call.done() for call in slow)
        finally:
            server.process.kill()


def test_a_frozen_backend_does_not_hold_up_calls_to_another(store):
    with (
        running("backend", "trees", store, "--port=0") as trees,
        running("backend", "neural", store, "--port=0") as neural,
        running(
            "gateway", store, "--port=0", "--trees", trees.address, "--neural", neural.address
        ) as gateway,
        connected(gateway) as start,
    ):
        start(request()).result()
        with frozen(trees):
            stuck = start(request())
            assert start(request(model="lr")).result().model == "lr"
            assert not stuck.done()
        assert stuck.result().model == "lean"


def test_callers_who_leave_do_not_lose_the_others_of_their_group(store, tmp_path):
    with serving(store, "--split", "--audit-dir", tmp_path) as server, connected(server) as start:
        start(request()).result()
        with frozen(server, "backend", "trees"):
            with frozen(server, "gateway"):
                *leaving, staying = (start(request()) for _ in range(8))
            # Each answer from the other backend shows that the gateway has read all before it.
            start(request(model="lr")).result()
            for call in leaving:
                assert call.cancel()
            start(request(model="lr")).result()
        assert staying.result().results[0].prediction.probability == pytest.approx(probability())
    lines = next(tmp_path.glob("*.jsonl")).read_text().strip().splitlines()
    records = Counter(json.loads(line)["request_id"] for line in lines)
    assert records[staying.result().request_id] == max(records.values()) == 1


def test_long_ids_names_units_and_texts_meet_stated_limits(client):
    long = "x" * 2_000_000
    error = call_error(client.predict, predict_request(TASK, [specimen(long, VALUES)]))
    assert "id to 256 characters" in str(error)
    wide = specimen("S1", dict.fromkeys(map(str, range(10_001)), 1))
    assert "10,000 fields" in str(call_error(client.predict, predict_request(TASK, [wide])))
    for values in {long: 1}, {"ph": (6, long)}, {"ph": long}, {"nitrite": long}:
        response = client.predict(request(VALUES | values))
        assert response.results[0].refusal.code == pb.REFUSAL_CODE_TOO_LARGE
        assert response.ByteSize() < 2000
    assert client.predict(predict_request(TASK, [specimen("x" * 256, VALUES)])).results[0].id


def test_a_remembered_form_of_request_is_still_checked(server):
    with connected(server) as start:
        first, second = (start(inference([row])).result() for row in (ROW, (1, 5, 0)))
        assert first.id != second.id
        score = np.frombuffer(second.raw_output_contents[0], "<f4")
        assert score == pytest.approx([probability(row=(1, 5, 0))])
        too_long = inference([ROW])
        too_long.raw_input_contents[0] *= 2
        assert "do not fit its shape" in start(too_long).exception().details()
        assert b"wbc" in start(inference([(-1, 5, 0)])).result().raw_output_contents[2]
