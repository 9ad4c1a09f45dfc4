"""A packed response must hold what the usual one does, and be audited alike."""

import asyncio
import gc
import json

import numpy as np
import pytest

from labwatt.backends.runtime import Output
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.kinds.kind import Reading
from labwatt.gateway.kinds.table import TableKind
from labwatt.gateway.local import LocalClient
from labwatt.lab.schema import Target
from labwatt_client import RefusedError, pack, pb, predict_request, probabilities_of, specimen
from tests.support.bundles import ROW, TASK, VALUES, card, draft, probability

REFUSED_ROW = (np.nan, 6, 1)
GAPPY_ROW = (1, np.nan, 0)


def explained_request(local, rows):
    packed = pack(local.task(TASK), rows, [f"S{number}" for number in range(len(rows))])
    lr = pb.Constraints(model="lr")
    return predict_request(TASK, packed, lr, explain=True, request_id="same", packed_response=True)


def test_a_packed_response_has_no_score_for_a_refused_specimen(store, tmp_path):
    with LocalClient(store, AuditSettings(audit_dir=tmp_path)) as local:
        request = explained_request(local, [ROW, REFUSED_ROW, GAPPY_ROW])
        response = local.predict(request)
        request.packed_response = False
        usual = local.predict(request)

    packed = response.packed
    assert not response.results and not usual.HasField("packed")
    assert (packed.positions, packed.ids) == ([0, 2], ["S0", "S2"])
    assert packed.labels == ["positive", "negative"]
    expected = [probability("lr"), probability("lr", GAPPY_ROW)]
    assert packed.probabilities[:] == pytest.approx(expected, abs=1e-6)
    assert packed.probabilities[1] == usual.results[2].prediction.probability
    assert (response.model, response.version, packed.cutoff) == ("lr", "1", 0.5)
    assert dict(packed.missing_fields) == {2: "ph"}
    assert dict(packed.refusals) == {1: usual.results[1].refusal}
    assert response.receipt.joules > 0
    assert packed.baselines[:] == pytest.approx([-3.2, -3.2])
    assert np.frombuffer(packed.contributions, "<f4") == pytest.approx([1.2, 1.2, 1.5, 0.1, 0, 0])
    for either in response, usual:
        with pytest.raises(RefusedError, match="wbc"):
            probabilities_of(either)

    lines = next(tmp_path.glob("*.jsonl")).read_text().strip().splitlines()
    as_columns, as_messages = (json.loads(line)["specimens"] for line in lines)
    assert as_columns == as_messages


def test_a_call_in_which_every_specimen_is_refused(store):
    with LocalClient(store, AuditSettings(audit=False)) as local:
        packed = local.predict(explained_request(local, [REFUSED_ROW] * 2)).packed
    assert sorted(packed.refusals) == [0, 1]
    assert not (packed.labels or packed.probabilities or packed.contributions)


def test_a_specimen_with_several_faults_gets_the_same_refusal_from_every_process(store):
    # Each process orders a map in its own way, so one of many names seldom comes first by chance.
    values = VALUES | {f"unknown {number:03}": 1 for number in range(500)}
    with LocalClient(store, AuditSettings(audit=False)) as local:
        (result,) = local.predict(predict_request(TASK, [specimen("S1", values)])).results
    assert result.refusal.field == "unknown 000"


def test_with_three_classes_the_likeliest_is_the_label_and_is_explained():
    classes = ("none", "mixed", "growth")
    target = Target(column="culture", classes=classes, class_of_word={c: c for c in classes})
    kind = TableKind(draft().spec.model_copy(update={"target": target}))
    specimens = [specimen("a", VALUES), specimen("b", {"ph": 6}), specimen("c", VALUES)]
    reading = kind.read(predict_request(TASK, specimens, explain=True))
    outputs = {
        "probabilities": np.float32([[0.125, 0.25, 0.625], [0.25, 0.5, 0.25]]),
        "baseline": np.float32([10, 20, 30]),
        "contributions": np.arange(18, dtype=np.float32).reshape(2, 3, 3),
    }
    results = kind.conclude(reading, Output(outputs), card("m").model_copy(update={"cutoff": None}))

    assert (results.labels, results.scores) == (["growth", None, "mixed"], [0.625, None, 0.5])
    packed = results.to_packed_response().packed
    assert packed.baselines == [30, 20]
    assert np.frombuffer(packed.contributions, "<f4").tolist() == [6, 7, 8, 12, 13, 14]
    assert packed.class_probabilities == outputs["probabilities"].tobytes()
    last = results.to_response().results[2].prediction
    assert dict(last.class_probabilities) == {"none": 0.25, "mixed": 0.5, "growth": 0.25}
    assert last.explanation.baseline == 20
    assert dict(last.explanation.contributions) == {"wbc": 12, "ph": 13, "nitrite": 14}


def test_a_local_client_works_inside_a_running_event_loop(store):
    async def notebook_cell():
        with LocalClient(store, AuditSettings(audit=False)) as local:
            return probabilities_of(local.predict(explained_request(local, [ROW])))

    assert asyncio.run(notebook_cell()) == pytest.approx([probability("lr")])


def test_a_fingerprint_does_not_depend_on_how_nan_is_spelt():
    kind = TableKind(draft().spec)
    rows = np.float32([ROW, GAPPY_ROW, REFUSED_ROW])
    negative_nans = np.where(np.isnan(rows), -rows, rows)
    assert negative_nans.tobytes() != rows.tobytes()
    packed = pb.PackedSpecimens(
        schema_hash=kind.describe().schema_hash, features=negative_nans.tobytes()
    )
    reading = kind.read(predict_request(TASK, packed))
    assert reading.fingerprints == [row.tobytes() for row in rows]


def test_a_large_call_leaves_nothing_for_the_garbage_collector(store):
    gc.collect()
    gc.disable()
    try:
        with LocalClient(store, AuditSettings(audit=False)) as local:
            rows = pack(local.task(TASK), [ROW] * 9_876)
            assert local.predict(predict_request(TASK, rows)).results
        readings = [each for each in gc.get_objects() if type(each) is Reading]
    finally:
        gc.enable()
    assert 9_876 not in [len(reading.ids) for reading in readings]


def test_with_three_classes_each_call_of_a_group_gets_its_own_probabilities():
    classes = ("none", "mixed", "growth")
    target = Target(column="culture", classes=classes, class_of_word={c: c for c in classes})
    kind = TableKind(draft().spec.model_copy(update={"target": target}))
    matrices = np.float32([REFUSED_ROW, ROW]), np.float32([ROW])
    calls = [kind.matrix_rows(matrix.tobytes()) for matrix in matrices]
    output = Output({"probabilities": np.float32([[0.125, 0.25, 0.625], [0.25, 0.5, 0.25]])})
    model = card("m").model_copy(update={"cutoff": None})
    first, second = kind.conclude(kind.read_rows(calls), output, model).split(calls)
    assert first.to_response().results[1].prediction.class_probabilities["growth"] == 0.625
    assert second.to_response().results[0].prediction.class_probabilities["growth"] == 0.25
