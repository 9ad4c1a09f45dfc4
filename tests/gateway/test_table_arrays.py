"""A table call's results as arrays must be those of its response, and be audited alike."""

import asyncio
import json

import numpy as np
import pytest

from labwatt.backends.runtime import Output
from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.kinds.table import TableKind
from labwatt.gateway.local import LocalClient
from labwatt.lab.schema import Target
from labwatt_client import pack, pb, predict_request, specimen
from tests.support.bundles import ROW, TASK, VALUES, card, draft, probability

REFUSED_ROW = (np.nan, 6, 1)
GAPPY_ROW = (1, np.nan, 0)


def explained_request(local, rows):
    packed = pack(local.task(TASK), rows, [f"S{number}" for number in range(len(rows))])
    return predict_request(TASK, packed, pb.Constraints(model="lr"), explain=True)


def test_arrays_hold_what_the_response_and_the_audit_log_do(store, tmp_path):
    with LocalClient(store, AuditSettings(audit_dir=tmp_path)) as local:
        request = explained_request(local, [ROW, REFUSED_ROW, GAPPY_ROW])
        request.request_id = "same"
        table, response = local.predict_table(request), local.predict(request)

    expected = [probability("lr"), np.nan, probability("lr", GAPPY_ROW)]
    assert table.probability == pytest.approx(expected, nan_ok=True, abs=1e-6)
    assert table.labels == ["positive", None, "negative"]
    assert table.ids == ["S0", "S1", "S2"]
    assert (table.model, table.version, table.cutoff) == ("lr", "1", 0.5)
    assert table.missing == {2: ["ph"]}
    assert list(table.refusals) == [1]
    assert table.refusals[1].message == response.results[1].refusal.message
    assert table.charge.joules > 0
    assert table.baseline == pytest.approx([-3.2, np.nan, -3.2], nan_ok=True)
    contributions = [[1.2, 1.2, 1.5], [np.nan] * 3, [0.1, 0, 0]]
    assert table.contributions == pytest.approx(np.array(contributions), nan_ok=True)
    assert table.probability[2] == response.results[2].prediction.probability

    lines = next(tmp_path.glob("*.jsonl")).read_text().strip().splitlines()
    as_arrays, as_messages = (json.loads(line)["specimens"] for line in lines)
    assert as_arrays == as_messages


def test_a_call_in_which_every_specimen_is_refused(store):
    with LocalClient(store, AuditSettings(audit=False)) as local:
        table = local.predict_table(explained_request(local, [REFUSED_ROW] * 2))
    assert table.labels == [None, None]
    assert np.isnan(table.probability).tolist() == [True, True]
    assert table.contributions.shape == (2, 3)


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
    baselines, contributions = results.explanations()
    assert baselines == pytest.approx([30, np.nan, 20], nan_ok=True)
    assert contributions[[0, 2]].tolist() == [[6, 7, 8], [12, 13, 14]]
    last = results.to_response().results[2].prediction
    assert dict(last.class_probabilities) == {"none": 0.25, "mixed": 0.5, "growth": 0.25}
    assert last.explanation.baseline == 20
    assert dict(last.explanation.contributions) == {"wbc": 12, "ph": 13, "nitrite": 14}


def test_a_local_client_works_inside_a_running_event_loop(store):
    async def notebook_cell():
        with LocalClient(store, AuditSettings(audit=False)) as local:
            return local.predict_table(explained_request(local, [ROW])).labels

    assert asyncio.run(notebook_cell()) == ["positive"]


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
