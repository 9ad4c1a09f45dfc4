"""The parts of the serving benchmark that make gRPC calls. Each yields its turns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from labwatt.core.arrays import Matrix
from labwatt.imaging.images import image_files
from labwatt.workflows.load_requests import LOAD_TEST_ID
from labwatt_client import Client, pb, predict_request
from labwatt_client.stubs import open_inference_pb2 as oip

from ..h2load import DETECT, INFER, PREDICT
from . import tasks
from .calls import CallLoad, turns
from .contestants import (
    BASELINE,
    EMBEDDED,
    KSERVE,
    MLSERVER,
    SPLIT,
    TRITON,
    TRITON_USUAL,
    TRITONS,
    TUNED_KSERVE,
    TUNED_MLSERVER,
)
from .stage import Stage, Turn
from .tasks import ICU, LEAN, MRSA, MRSA_GAPS, TUBERCULOSIS, URINE

LONE, STREAMS, CONNECTIONS = "lone call", "32 streams", "32 connections"
PACED, PIPELINED = "calls 200 ms apart", "pipelined stream"
NAMED, PACKED_ROW = "15 named values", "one packed row"
NAMED_32, PACKED_ROW_32 = f"{NAMED}, {STREAMS}", f"{PACKED_ROW}, {STREAMS}"
BULK_LEAN, BULK_XGB = f"256 a call, {LEAN}", "256 a call, xgb"
PACKED, FIELDS = "256 packed", "256 as a tensor per field"
COMPLETE, GAPS = "256 packed, without gaps", "256 packed, with 30% gaps"
PACKED_RESPONSE = ", packed response"
SHORT_HISTORY, LONG_HISTORY, IMAGE = "48-hour history", "30-day history", "tuberculosis field"

# The peers that may be cheapest when there are no calls to batch together.
_FOR_ONE_IN_FLIGHT = (TRITON, TRITON_USUAL, TUNED_KSERVE)
_BATCH_ROWS = 256
_DISTINCT_MESSAGES = 32
_WARM_UP_CALLS = {LEAN: 3000, "xgb": 400}


def single_calls(stage: Stage) -> Iterator[Turn]:
    """Yields the loads with one MRSA specimen in each message."""
    assert tasks.live_bundle(stage, MRSA).manifest.default_model == LEAN
    store, graph = tasks.store(stage, MRSA), tasks.mrsa_graph(stage, LEAN)
    ours = dict.fromkeys([EMBEDDED, SPLIT], store)
    best = ours | dict.fromkeys(_FOR_ONE_IN_FLIGHT, graph)
    tuned = best | dict.fromkeys([*TRITONS, TUNED_MLSERVER], graph)
    everyone = tuned | {KSERVE: graph, MLSERVER: tasks.mrsa_booster(stage)}
    rows = np.split(tasks.mrsa_rows(stage, MRSA)[:_DISTINCT_MESSAGES], _DISTINCT_MESSAGES)
    lone = CallLoad(LONE, everyone, INFER, [as_matrix(MRSA, row) for row in rows], "mrsa")
    packed = _as_packed(stage, MRSA, rows)
    loads = [
        lone,
        replace(lone, name=STREAMS, streams=32),
        replace(lone, name=CONNECTIONS, servers=tuned, connections=32),
        replace(lone, name=PACED, servers=best, pause_seconds=0.2),
        CallLoad(PIPELINED, ours, PREDICT, packed, "mrsa", messages_per_call=500),
    ]
    return turns(stage, loads)


def named_values(stage: Stage) -> Iterator[Turn]:
    """Yields the loads with one urinalysis in each call, by name and packed."""
    specimens, rows = tasks.whole_urines(stage)
    servers = {EMBEDDED: tasks.store(stage, URINE)}
    named = CallLoad(NAMED, servers, PREDICT, _as_named(URINE, specimens), "urine")
    packed = _as_packed(stage, URINE, np.split(rows, len(rows))[:_DISTINCT_MESSAGES])
    loads = [
        named,
        replace(named, name=PACKED_ROW, messages=packed),
        replace(named, name=NAMED_32, streams=32),
        replace(named, name=PACKED_ROW_32, messages=packed, streams=32),
    ]
    return turns(stage, loads)


def bulk(stage: Stage) -> Iterator[Turn]:
    """Yields the loads with 256 MRSA specimens in each call."""

    def batches(task: str, gap_share: float = 0) -> list[Matrix]:
        return np.split(tasks.mrsa_rows(stage, task, gap_share)[: 4 * _BATCH_ROWS], 4)

    def load(name: str, task: str, method: str, messages: list[bytes], answers: str) -> CallLoad:
        servers = {EMBEDDED: tasks.store(stage, task)}
        return CallLoad(name, servers, method, messages, answers, _BATCH_ROWS)

    rows, loads = batches(MRSA), []
    for name, model, model_name in (BULK_LEAN, LEAN, MRSA), (BULK_XGB, "xgb", f"{MRSA}.xgb"):
        ours = load(name, MRSA, INFER, [as_matrix(model_name, each) for each in rows], model)
        ours = replace(ours, warm_up_calls=_WARM_UP_CALLS[model])
        peers = dict.fromkeys(_FOR_ONE_IN_FLIGHT, tasks.mrsa_graph(stage, model))
        loads += [
            replace(ours, servers=dict.fromkeys([EMBEDDED, SPLIT], tasks.store(stage, MRSA))),
            replace(ours, servers=peers, messages=[as_matrix(MRSA, each) for each in rows]),
        ]
    names = [field.name for field in tasks.table_spec(stage, MRSA).inputs.fields]
    loads.append(load(FIELDS, MRSA, INFER, [_as_fields(names, each) for each in rows], LEAN))
    for name, task, packed_rows, answers in (
        (PACKED, MRSA, rows, LEAN),
        (COMPLETE, MRSA_GAPS, batches(MRSA_GAPS), COMPLETE),
        (GAPS, MRSA_GAPS, batches(MRSA_GAPS, tasks.GAP_SHARE), GAPS),
    ):
        as_results = load(name, task, PREDICT, _as_packed(stage, task, packed_rows), answers)
        messages = _as_packed(stage, task, packed_rows, packed_response=True)
        as_columns = replace(as_results, name=name + PACKED_RESPONSE, messages=messages)
        if name == COMPLETE:
            as_columns = replace(as_columns, warm_up_calls=_WARM_UP_CALLS[LEAN])
        loads += [as_columns, as_results]
    return turns(stage, loads)


def histories(stage: Stage) -> Iterator[Turn]:
    """Yields the loads with one intensive-care history in each call."""
    with tasks.client(stage, ICU) as client:
        found = tasks.named_specimens(client.task(ICU), stage.data / tasks.ICU_TEST)
        stays = _scored(client, islice(found, 15 * _DISTINCT_MESSAGES))
        starts = range(0, len(stays) - 14, 15)
        months = _scored(client, (_end_to_end(stays[start : start + 15]) for start in starts))
    loads = []
    for name, specimens in (SHORT_HISTORY, stays), (LONG_HISTORY, months):
        servers, messages = with_baseline(stage, ICU), _as_named(ICU, specimens)
        loads.append(CallLoad(name, servers, PREDICT, messages, name, pause_seconds=0))
    return turns(stage, loads)


def images(stage: Stage) -> Iterator[Turn]:
    """Yields the load with one microscope field in each call."""
    messages = []
    for file in image_files(stage.data / tasks.TUBERCULOSIS_TEST)[:8]:
        request = pb.DetectRequest(
            task=TUBERCULOSIS, image=file.read_bytes(), request_id=LOAD_TEST_ID
        )
        messages.append(request.SerializeToString())
    # Most of a field's cost is in its graph, so the other checkout serves one that it exported.
    servers = {
        EMBEDDED: tasks.store(stage, TUBERCULOSIS),
        BASELINE: tasks.store(stage, TUBERCULOSIS, stage.baseline),
    }
    return turns(stage, [CallLoad(IMAGE, servers, DETECT, messages, IMAGE, pause_seconds=0)])


def with_baseline(stage: Stage, task: str) -> dict[str, Path]:
    """Returns the task's store for this labwatt and for the other checkout."""
    return dict.fromkeys([EMBEDDED, BASELINE], tasks.store(stage, task))


def _scored(client: Client, histories: Iterable[pb.Specimen]) -> list[pb.Specimen]:
    """Leaves out the histories that are refused, since a refusal may cost less than an answer."""
    return [
        history
        for history in histories
        if client.predict(predict_request(ICU, [history])).results[0].HasField("prediction")
    ]


def _end_to_end(stays: Sequence[pb.Specimen]) -> pb.Specimen:
    """Joins 48-hour stays into one long history, with the admission details of the first."""
    joined = pb.Specimen(id=stays[0].id)
    for index, stay in enumerate(stays):
        for each in stay.history:
            if index == 0 or each.hours > 0:
                joined.history.add(
                    hours=48 * index + each.hours, field=each.field, value=each.value
                )
    return joined


def _as_named(task: str, specimens: Sequence[pb.Specimen]) -> list[bytes]:
    return [
        predict_request(task, [specimen], request_id=LOAD_TEST_ID).SerializeToString()
        for specimen in specimens[:_DISTINCT_MESSAGES]
    ]


def _as_packed(
    stage: Stage, task: str, batches: Iterable[Matrix], packed_response: bool = False
) -> list[bytes]:
    schema_hash, messages = tasks.table_spec(stage, task).inputs.hash, []
    for rows in batches:
        packed = pb.PackedSpecimens(schema_hash=schema_hash, features=rows.tobytes())
        request = predict_request(
            task, packed, request_id=LOAD_TEST_ID, packed_response=packed_response
        )
        messages.append(request.SerializeToString())
    return messages


def as_matrix(model_name: str, rows: Matrix) -> bytes:
    """Serialises the ModelInfer request that has these rows as one raw tensor."""
    request = oip.ModelInferRequest(
        model_name=model_name, id=LOAD_TEST_ID, raw_input_contents=[rows.tobytes()]
    )
    request.inputs.add(name="features", datatype="FP32", shape=rows.shape)
    return request.SerializeToString()


def _as_fields(names: Sequence[str], rows: Matrix) -> bytes:
    request = oip.ModelInferRequest(model_name=MRSA, id=LOAD_TEST_ID)
    for name, column in zip(names, rows.T, strict=True):
        request.inputs.add(name=name, datatype="FP32", shape=column.shape)
        request.raw_input_contents.append(column.tobytes())
    return request.SerializeToString()
