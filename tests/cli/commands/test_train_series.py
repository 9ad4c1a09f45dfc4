import json
import math
from types import SimpleNamespace

import pytest

from labwatt.bundle.store import Store
from labwatt_client import pb, predict_request, prediction_of, specimen
from tests.support.series import TARGET, TASK, history, write_ward
from tests.support.servers import failure, labwatt, overdrawn, serving
from tests.support.urine import rows_of


@pytest.fixture(scope="module")
def ward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ward")
    stays, outcomes = write_ward(folder, stays=90)
    test, test_outcomes = write_ward(folder, "test", first=1000)
    store = folder / "models"
    train = (
        "train-series",
        stays,
        "--outcomes",
        outcomes,
        "--target",
        TARGET,
        "--task",
        TASK,
        "--out",
        store,
    )
    labwatt(*train, "--test", test, "--test-outcomes", test_outcomes)
    bundle = Store(store).bundle(TASK, "1")
    return SimpleNamespace(
        train=train, stays=stays, store=store, test=test, outcomes=test_outcomes, bundle=bundle
    )


def test_predict_and_verify_give_the_reported_figures(ward, tmp_path):
    where = "--task", TASK, "--models", ward.store
    labelled = "--target", TARGET, "--outcomes", ward.outcomes, "--page", tmp_path / "page.html"
    for model in json.loads(labwatt("verify", ward.test, *where, *labelled, "--json").stdout)[
        "models"
    ]:
        assert model["figures"]["auroc"]["value"] > 0.85
        for name in ("auroc", "sensitivity", "ppv"):
            assert model["figures"][name] == pytest.approx(model["bundle_figures"][name])
        ages = [history(False, number)[0][2] for number in range(1000, 1060)]
        oldest = model["subgroups"][-1]
        assert (oldest["column"], oldest["level"]) == ("Age", "80 or more")
        assert sum(oldest["specimens"].values()) == sum(age >= 80 for age in ages)
    assert "80 or more" in ward.bundle.report_path.read_text()

    at_end = rows_of(labwatt("predict", ward.test, *where).stdout)
    hourly = [
        row
        for row in rows_of(labwatt("predict", ward.test, *where, "--hourly").stdout)
        if row["id"] == "s1000"
    ]
    assert [row["hours"] for row in hourly] == [str(hour) for hour in range(1, 11)]
    assert hourly[-1]["probability"] == at_end[0]["probability"]


def test_a_months_history_is_one_specimen_to_a_power_budget(ward):
    month = specimen("", history=history(deteriorates=False, hours=30 * 24))
    with overdrawn(ward.store, predict_request(TASK, [month, month])) as client:
        [result] = client.predict(predict_request(TASK, [month])).results
    assert len(prediction_of(result).hourly_risks) == 30 * 24


def test_an_hours_risk_does_not_change_with_what_comes_later(ward):
    whole = history(deteriorates=True, seed=5)
    patients = [
        specimen("early", history=[o for o in whole if o[0] <= 6]),
        specimen("late", history=whole),
        specimen("new", history=whole[:1]),
        specimen("at the door", history=[(0.0, "HR", 80.0), *whole]),
        specimen("in the ambulance", history=[(-0.5, "HR", 80.0), *whole]),
    ]
    with serving(ward.store, "--split") as server, server.client() as client:
        results = client.predict(predict_request(TASK, patients)).results
    early, late = (
        [risk.smoothed_probability for risk in prediction_of(result).hourly_risks]
        for result in results[:2]
    )
    assert early == pytest.approx(late[:6], abs=1e-6)
    assert prediction_of(results[1]).label == "yes"
    assert results[2].refusal.code == pb.REFUSAL_CODE_NO_DATA
    assert prediction_of(results[3]) == prediction_of(results[4])


def test_contributions_add_up(ward):
    options = "--task", TASK, "--models", ward.store, "--model=lr", "--explain"
    for row in rows_of(labwatt("predict", ward.test, *options).stdout):
        parts = [
            float(cell) for name, cell in row.items() if name.startswith(("baseline", "contrib"))
        ]
        assert 1 / (1 + math.exp(-sum(parts))) == pytest.approx(float(row["probability"]), abs=1e-4)


def test_the_report_sets_the_models_beside_the_ward_scores(ward):
    report = ward.bundle.report_path.read_text()
    assert all(name in report for name in ("NEWS2", "MEWS", "last values", "Bucket bagging"))


def test_training_stays_cannot_be_test_stays(ward):
    assert "stays are also in the test set" in failure(*ward.train, "--test", ward.stays)
