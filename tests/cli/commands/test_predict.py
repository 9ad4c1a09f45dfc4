import json
import math
import shutil

import pytest
from sklearn.metrics import roc_auc_score

from tests.support import urine
from tests.support.servers import failure, labwatt, serving

COLUMNS = ["id", "label", "probability", "model", "version", "joules", "energy_source", "refusal"]
COLUMNS += ["missing_fields", "extreme_fields"]


def predict(file, *options):
    return urine.rows_of(labwatt("predict", file, "--task=urine", *options).stdout)


@pytest.mark.parametrize("model", ["xgb", "nn5-int8"])
def test_every_deployment_gives_the_reported_auroc(trained, model):
    local = predict(trained.test, "--models", trained.store, "--model", model)
    specimens = urine.rows_of(trained.test.read_text())
    assert list(local[0]) == COLUMNS
    assert [row["id"] for row in local] == [row["Specimen ID"] for row in specimens]
    probabilities = [float(row["probability"]) for row in local]
    area = roc_auc_score([row["Culture"] for row in specimens], probabilities)
    assert area == pytest.approx(trained.bundle.cards[model].figures["auroc"].value, abs=1e-9)
    for options in ([], ["--split"]):
        with serving(trained.store, *options) as server:
            served = predict(trained.test, "--server", server.address, "--model", model)
        assert [float(row["probability"]) for row in served] == pytest.approx(
            probabilities, abs=1e-6
        )


def test_a_bad_row_is_refused_alone_and_in_its_place(trained, tmp_path):
    slips = {1: {"Nitrite": "maybe"}, 2: {"Specimen ID": "=cmd()"}, 3: {"Age (years)": "120"}}
    file = urine.rewrite(urine.write(tmp_path / "a.csv", 5), lambda n, row: row | slips.get(n, {}))
    result = labwatt("predict", file, "--task=urine", "--models", trained.store, "--details")
    rows = urine.rows_of(result.stdout)
    assert [bool(row["probability"]) for row in rows] == [True, False, True, True, True]
    assert (rows[1]["label"], rows[1]["refusal"]) == (
        "",
        "Nitrite is 'maybe', which is not one of 'neg', 'pos'.",
    )
    assert (rows[2]["id"], rows[3]["extreme_fields"]) == ("'=cmd()", "Age")
    assert "Refused 1 of 5" in result.stderr and "beyond training's" in result.stderr


@pytest.mark.parametrize("model", ["lr", "nb", "dlr", "dlr-b"])
def test_contributions_add_up_to_the_score(trained, model):
    for row in predict(trained.test, "--models", trained.store, "--model", model, "--explain"):
        parts = [
            float(cell) for name, cell in row.items() if name.startswith(("baseline", "contrib"))
        ]
        assert 1 / (1 + math.exp(-sum(parts))) == pytest.approx(float(row["probability"]), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-auroc=0.99"], "the nearest"),
        (["--max-energy=2"], "is not an energy"),
        (["--model=rf", "--explain"], "rf cannot explain"),
        (["--hourly"], "has no hours"),
    ],
)
def test_a_call_that_fails_prints_no_row(trained, options, message):
    result = labwatt(
        "predict", trained.test, "--task=urine", "--models", trained.store, *options, check=False
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_a_damaged_bundle(trained, tmp_path):
    store = shutil.copytree(trained.store, tmp_path / "models")
    (store / "urine/1/graphs/rf.onnx").write_bytes(b"")
    assert "checksum" in failure("predict", trained.test, "--task=urine", "--models", store)


def test_an_answer_is_reproduced_from_the_audit_log(trained, tmp_path):
    where = "--models", trained.store, "--audit-dir", tmp_path
    row = predict(trained.test, *where)[7]
    [record] = json.loads(
        labwatt("audit", row["id"], "--inputs", trained.test, *where, "--json").stdout
    )
    assert record["check"] == "inputs confirmed, answer reproduced"
    assert record["score"] == pytest.approx(float(row["probability"]))
