"""Shadows of series, of images and with a grey zone, from the call to the review."""

import shutil

import labwatt
from labwatt_client import pb, predict_request, specimen
from tests.support.bundles import VALUES, add_version
from tests.support.released import RELEASED, released_store
from tests.support.series import history
from tests.support.servers import eventually, serving


def test_each_kind_of_shadow_is_compared_with_its_live_version(tmp_path):
    models, audit = released_store(tmp_path), tmp_path / "audit"
    for task in "ward", "rods":
        shutil.copytree(models / task / "1", models / task / "2")
    add_version(models, task="grey")
    add_version(models, task="grey", rule_out=0.01)
    for task in "ward", "rods", "grey":
        labwatt.promote(models, task, 2, shadow=True)

    stays = [specimen(f"W{n}", history=history(n % 2, n)) for n in range(4)]
    image = (RELEASED / "inputs" / "field.jpg").read_bytes()
    low = VALUES | {"wbc": 0, "nitrite": "negative"}
    options = "--audit-dir", audit, "--shadow-priority=normal"
    with serving(models, *options) as server, server.client() as client:
        client.predict(predict_request("ward", stays))
        client.detect(pb.DetectRequest(task="rods", id="field.jpg", image=image))
        given = client.predict(predict_request("grey", [specimen("U1", low)]))
        eventually(lambda: [each.scored for each in client.status().shadows] == [1, 1, 4])
        assert server.metric("labwatt_indeterminates_total") == 0
    assert given.results[0].prediction.label == "negative"

    changes = {"ward": (4, {}), "rods": (1, {}), "grey": (1, {("negative", "indeterminate"): 1})}
    for task, expected in changes.items():
        review = labwatt.review(task=task, models=models, audit_dir=audit)
        [shadow] = review.shadows
        assert (shadow.specimens, shadow.changes) == expected
        assert f"specimens on {shadow.since}" in review.html()
