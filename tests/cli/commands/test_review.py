"""`labwatt review` on the log of real servers, against what their callers wrote down."""

import json
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import labwatt
from labwatt_client import pb, predict_request, specimen
from tests.support import servers
from tests.support.audit_log import PastLog, cohort
from tests.support.bundles import TASK, add_version
from tests.support.series import write_csv


def test_a_review_equals_the_callers_own_count(tmp_path):
    store, audit, random = tmp_path / "models", tmp_path / "audit", np.random.default_rng(0)
    for shift in (0, 0.5, 3):
        add_version(store, shift=shift)
    labwatt.promote(store, TASK, 2)
    labwatt.promote(store, TASK, 3, shadow=True)
    truth = {f"{number:05}": random.random() < 0.4 for number in range(5000, 5300)}
    ids, last = list(truth), {}

    def send(client, some_ids, version="", request_id="", **constraints):
        specimens = []
        for each in some_ids:
            wbc = -1 if random.random() < 0.02 else abs(random.normal(10 + 22 * truth[each], 7))
            specimens.append(specimen(each, {"wbc": wbc, "ph": 6, "nitrite": "negative"}))
        wanted = pb.Constraints(**constraints)
        request = predict_request(TASK, specimens, wanted, version=version, request_id=request_id)
        return {result.id: result for result in client.predict(request).results}

    # An idle shadow could wait for ever on a machine that is busy with other tests.
    options = store, "--audit-dir", audit, "--shadow-priority=normal"
    with (
        servers.serving(*options) as one,
        servers.serving(*options) as other,
        one.client() as first,
        other.client() as second,
    ):
        last |= send(first, ids[:200], version="1")
        last |= send(second, ids[150:])
        for each in ids[140:170]:
            last |= send(first, [each], model="lr")
        scored = {"task": TASK, "outcome": "scored"}
        for server, count in ((one, 30), (other, 150)):
            metric = partial(server.metric, "labwatt_shadow_specimens_total", **scored)
            servers.eventually(lambda metric=metric, count=count: metric() == count)
        send(second, ids, version="3", allow_trial=True)
        send(second, ids[:50], request_id="loadtest")
        site = [("id", "wbc", "nitrite", "culture"), *((n, 1, "negative", "negative") for n in ids)]
        site[1] = ids[0], 2, "positive", "positive"
        site_file = write_csv(tmp_path / "site.csv", site)
        labwatt.verify(site_file, task=TASK, target="culture", server=one.address, only="lr")

    # A spreadsheet has dropped the ids' zeros, and the last cultures are not back.
    back = ids[:280]
    rows = [(int(each), "POS" if truth[each] else "NEG") for each in back]
    cultures = write_csv(tmp_path / "cultures.csv", [("Lab No.", "Culture"), *rows])
    arguments = "--task", TASK, "--target=Culture", "--models", store, "--audit-dir", audit
    found = json.loads(
        servers.labwatt("review", cultures, *arguments, "--json", cwd=tmp_path).stdout
    )

    scored = [each for each in back if last[each].HasField("prediction")]
    assert 0 < len(back) - len(scored) < 15
    probabilities = [last[each].prediction.probability for each in scored]
    expected = {"auroc": roc_auc_score([truth[each] for each in scored], probabilities)}
    for name, label in (("sensitivity", "positive"), ("specificity", "negative")):
        truly = [each for each in back if truth[each] == (label == "positive")]
        expected[name] = np.mean([last[each].prediction.label == label for each in truly])
    assert {name: found["figures"][name]["value"] for name in expected} == pytest.approx(expected)
    assert (found["answered"], found["matched"]) == (300, 280)
    assert found["refused"] == sum(result.HasField("refusal") for result in last.values())
    assert [(each["version"], each["model"], each["answered"]) for each in found["models"]] == [
        ("1", "lean", 140),
        ("2", "lean", 130),
        ("2", "lr", 30),
    ]
    others = {"trial": 300, "load test": 50, "verification": 300, "shadow": 180}
    assert found["left_out"] == others | {"not the last answer": 80}
    [shadow] = found["shadows"]
    assert (shadow["version"], shadow["live_version"], shadow["specimens"]) == ("3", "2", 160)
    assert {change["shadow"] for change in shadow["changes"]} == {"positive"}
    assert "05001" not in (tmp_path / found["page"]).read_text().split("<figure>")[0]


@pytest.mark.parametrize(("table", "status"), [((70, 50, 450, 50), 3), ((1, 1, 1, 1), 4)])
def test_the_exit_status_tells_an_alarm_from_too_little_to_judge(tmp_path, table, status):
    add_version(tmp_path / "models")
    scores, outcomes = cohort(*table)
    PastLog(tmp_path / "audit", tmp_path / "models").add(scores)
    write_csv(tmp_path / "cultures.csv", [("id", "Culture"), *outcomes.items()])
    (tmp_path / "review-uti.html").write_text('<p class="kind">labwatt · review</p>', "utf-8")
    arguments = "cultures.csv", "--task=uti", "--target=Culture", "--models=models"
    ended = servers.labwatt("review", *arguments, "--audit-dir=audit", cwd=tmp_path, check=False)
    assert ended.returncode == status, ended.stderr
    assert f"and {sum(table)} have an outcome" in ended.stdout
    assert "in the bundle" in (tmp_path / "review-uti.html").read_text("utf-8")
