"""A shadow scores live calls for the audit log, and can do nothing to them."""

import json
import os
import signal
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton

from labwatt import promote
from labwatt.gateway.audit.records import find_answers
from labwatt.gateway.shadow.shadow import BACKLOG_BYTES
from labwatt.lab.schema import Field
from labwatt_client import pack, pb, predict_request
from tests.support.bundles import FIELDS, ROW, TASK, add_version, probability, request
from tests.support.servers import eventually, labwatt, serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Processes are found in /proc.")

# An idle process could wait for ever on a machine that is busy with other tests.
PROMPT = "--shadow-priority=normal", "--poll-seconds=0.1"


@contextmanager
def shadowed(folder, *options, **candidate):
    """Serves version 1, with a version 2 of these changes as its shadow."""
    add_version(folder / "models")
    add_version(folder / "models", **candidate)
    promote(folder / "models", TASK, 2, shadow=True)
    options = "--audit-dir", folder / "audit", *options
    with serving(folder / "models", *options) as server, server.client() as client:
        yield server, client


def counts_once(client, **wanted):
    """Waits until the shadow has these counts, and returns all of them."""

    def reached():
        found = client.status().shadows
        return found and all(getattr(found[0], k) == v for k, v in wanted.items()) and found[0]

    return eventually(reached)


def problem_with(client, words):
    return eventually(lambda: [each for each in client.status().problems if words in each])


def shadow_pid(server):
    """The shadow's process is a child of one of the gateway's threads."""
    for children in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread may have ended meanwhile.
            if pids := children.read_text().split():
                return int(pids[0])
    return None


def audited(folder, wanted_id):
    answers = find_answers(folder / "audit", wanted_id, {}, pytest.fail)
    return [(each.purpose, each.version, each.id, each.score) for each in answers]


@pytest.mark.parametrize("split", [[], ["--split"]])
def test_only_the_audit_log_gets_the_answers_to_live_calls_for_care(tmp_path, split):
    # The candidate takes the same fields in the other order, and so weighs them otherwise.
    with shadowed(tmp_path, *PROMPT, *split, fields=FIELDS[::-1]) as (server, client):
        for other in request(purpose=pb.PURPOSE_LOAD_TEST), request(version="2", allow_trial=True):
            client.predict(other)
        by_name = client.predict(request(version="1"))
        by_row = client.predict(predict_request(TASK, pack(client.task(TASK), [ROW], ["S1"])))
        matrix = triton.InferInput("features", [1, 3], "FP32").set_data_from_numpy(
            np.float32([ROW])
        )
        with triton.InferenceServerClient(server.address) as other_client:
            for request_id in "first", "remembered":
                other_client.infer(TASK, [matrix], request_id=request_id)
        counts = counts_once(client, scored=4, waiting=0)
        assert counts.joules > 0
        assert server.metric("labwatt_shadow_specimens_total", version="2", outcome="scored") == 4
        assert server.metric("labwatt_predictions_total") == 6
        assert not client.status().problems
        assert f"{TASK} 2" in labwatt("status", "--server", server.address).stdout
    live, shadow = pytest.approx(probability()), pytest.approx(probability(row=ROW[::-1]))
    assert by_name.results[0].prediction.probability == live
    sent = {by_name.request_id: "S1", by_row.request_id: "S1", "first": "", "remembered": ""}
    for request_id, id in sent.items():
        assert audited(tmp_path, request_id) == [
            ("care", "1", id, live),
            ("shadow", "2", id, shadow),
        ]
    if not split:
        look_up = "audit", by_name.request_id, "--audit-dir", tmp_path / "audit"
        assert [each["version"] for each in json.loads(labwatt(*look_up, "--json").stdout)] == ["1"]
        assert labwatt(*look_up, "--shadow").stdout.count("NOT GIVEN") == 1
        labwatt("audit", "--check", "--audit-dir", tmp_path / "audit")


def test_a_shadow_that_hangs_dies_or_fails_loses_only_its_own_answers(tmp_path):
    with shadowed(tmp_path, *PROMPT, miscalibrated=["forest"]) as (server, client):
        assert client.predict(request(model="forest")).model == "forest"
        counts_once(client, failed=1)
        assert "forest" in problem_with(client, "has not scored")[0]

        pid = shadow_pid(server)
        os.kill(pid, signal.SIGSTOP)
        large = request({"wbc": "x" * (BACKLOG_BYTES // 4)})
        for _ in range(8):
            assert client.predict(large).results[0].HasField("refusal")
        assert client.predict(request()).results[0].prediction.label == "positive"
        hung = client.status()
        (counts,) = hung.shadows
        assert (hung.ready, counts.waiting + counts.dropped) == (True, 9)
        assert counts.waiting <= 5
        problem_with(client, "cannot keep up")

        eventually(lambda: client.predict(request()) and client.status().shadows[0].waiting > 4)
        os.kill(pid, signal.SIGKILL)
        after = counts_once(client, waiting=0)
        assert (after.failed, after.scored > 0) == (2, True)
        assert server.metric("labwatt_errors_total") == 0


def test_a_shadow_follows_promotions(tmp_path):
    models = tmp_path / "models"
    in_unit = Field(name="wbc", kind="number", unit="/uL")
    with shadowed(tmp_path, *PROMPT, fields=(in_unit, *FIELDS[1:])) as (server, client):
        client.predict(request())
        counts_once(client, unmappable=1, scored=0)
        problem_with(client, "wbc changes its unit")
        add_version(models)
        promote(models, TASK, 3)
        promote(models, TASK, 1, shadow=True)
        eventually(lambda: client.task(TASK).version == "3")
        eventually(lambda: client.predict(request()) and counts_once(client, version="1").scored)
        promote(models, TASK, "previous")
        eventually(lambda: not client.status().shadows and not shadow_pid(server))


def test_a_shadow_gets_only_spare_cpu_time_by_default(tmp_path):
    with shadowed(tmp_path) as (server, _):
        pid = eventually(lambda: shadow_pid(server))
        eventually(lambda: os.sched_getscheduler(pid) == os.SCHED_IDLE)
        assert os.getsid(pid) == pid
        share = Path(f"/proc/{pid}/autogroup")
        eventually(lambda: not share.exists() or share.read_text().endswith("nice 19\n"))


@pytest.mark.parametrize(
    ("option", "words"),
    [("--shadow-memory-mb=20", "needs over 20 MB"), ("--no-audit", "leave out --no-audit")],
)
def test_a_shadow_that_cannot_run_says_why(tmp_path, option, words):
    with shadowed(tmp_path, *PROMPT, option) as (_, client):
        problem_with(client, words)
        assert client.status().ready
        assert client.predict(request()).version == "1"
