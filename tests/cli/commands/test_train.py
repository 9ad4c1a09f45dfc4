import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from labwatt.bundle.store import Store
from labwatt.training.table.family import all_families
from tests.support import urine
from tests.support.servers import LABWATT, failure, labwatt


def test_every_family_learns_and_those_that_hold_patients_are_only_reported(trained):
    cards, report = trained.bundle.cards, trained.bundle.report_path.read_text()
    assert all_families().keys() - cards.keys() == {"knn", "svm"}
    assert "knn" in report and "svm" in report
    for card in cards.values():
        assert card.figures["auroc"].low > 0.6, card.name
        assert card.figures["ppv_at_prevalence"].value < card.figures["ppv"].value
    assert {name for name, card in cards.items() if card.explainable} == {
        "lr",
        "nb",
        "dlr",
        "dlr-b",
    }
    assert "Is each known before the result?" in trained.output.stderr
    assert "http" not in report.replace("http://www.w3.org", "").replace("http-equiv", "")


def test_only_fields_that_training_usually_had_are_required(trained):
    required = {field.name: field.required for field in trained.bundle.manifest.spec.inputs.fields}
    assert required["Nitrite"] and not required["Glucose"]


def test_models_and_profile(trained, tmp_path):
    store = shutil.copytree(trained.store, tmp_path / "models")
    before = json.loads(labwatt("models", store, "--json").stdout)
    labwatt("profile", store, "--quick", "--joules-per-cpu-second=2760")
    after = json.loads(labwatt("models", store, "--json").stdout)
    assert [row["model"] for row in before if row["default"]] == [
        trained.bundle.manifest.default_model
    ]
    assert all(new["joules"] > 50 * old["joules"] for old, new in zip(before, after, strict=True))


def test_the_test_files_outcomes_change_nothing_but_the_figures(trained, tmp_path):
    other = urine.rewrite(
        Path(shutil.copy(trained.test, tmp_path)),
        lambda n, row: row | {"Culture": ("negative", "positive")[n % 2]},
    )
    urine.train(urine.write(tmp_path / "train.csv"), tmp_path, "--test", other, "--only=xgb")
    again, first = Store(tmp_path).bundle(urine.TASK, "1").model("xgb"), trained.bundle.model("xgb")
    assert (again.graph, again.card.cutoff) == (first.graph, first.card.cutoff)
    assert again.card.figures != first.card.figures


def test_shuffled_outcomes_give_no_routable_model(tmp_path):
    coin = np.random.default_rng(0).choice(["positive", "negative"], 300)
    file = urine.rewrite(
        urine.write(tmp_path / "a.csv", 300), lambda n, row: row | {"Culture": coin[n]}
    )
    output = urine.train(file, tmp_path, "--only=rf").stdout
    assert "nested 3-fold" in output and "No model is clearly better than chance" in output


def test_a_cutoff_for_sensitivity_and_a_second_version(tmp_path):
    file = urine.write(tmp_path / "a.csv")
    urine.train(file, tmp_path, "--only=lr")
    output = urine.train(file, tmp_path, "--only=lr", "--sensitivity=0.95").stdout
    youden, sensitive = (Store(tmp_path).bundle(urine.TASK, v).cards["lr"] for v in "12")
    assert youden.figures["sensitivity"].high < 0.9 < sensitive.figures["sensitivity"].value
    assert f"labwatt promote {tmp_path} urine 2" in output


def test_a_patient_stays_on_one_side(tmp_path):
    """Each patient has one coin-toss outcome and one telltale number, in ten specimens."""
    random = np.random.default_rng(0)
    outcomes, marks = random.choice(["yes", "no"], 60), random.random(60)
    lines = [f"P{n % 60},{marks[n % 60]},{random.random()},{outcomes[n % 60]}" for n in range(600)]
    (file := tmp_path / "a.csv").write_text("\n".join(["patient,mark,noise,Culture", *lines]))
    urine.train(file, tmp_path, "--only=rf", "--group=noise")
    urine.train(file, tmp_path, "--only=rf")
    mixed, apart = (
        Store(tmp_path).bundle(urine.TASK, v).cards["rf"].figures["auroc"] for v in "12"
    )
    assert mixed.value > 0.85 and apart.value < 0.7


def test_the_newest_rows_can_be_held_out(tmp_path):
    def dated(n, row):
        flipped = {"positive": "negative", "negative": "positive"}[row["Culture"]]
        return row | {
            "Day": f"{2030 - n // 200}-01-31",
            "Culture": flipped if n < 200 else row["Culture"],
        }

    urine.train(
        urine.rewrite(urine.write(tmp_path / "a.csv", 800), dated),
        tmp_path,
        "--only=lr",
        "--latest=Day",
    )
    assert Store(tmp_path).bundle(urine.TASK, "1").cards["lr"].figures["auroc"].high < 0.5


def test_a_leak_stops_training_until_it_is_allowed(tmp_path):
    def leaking(_, row):
        return row | {"Treated": "yes" if row["Culture"] == "positive" else "no"}

    file, store = urine.rewrite(urine.write(tmp_path / "a.csv", 200), leaking), tmp_path / "models"
    assert "Treated alone would give the outcome away" in failure(
        *urine.train_arguments(file, store)
    )
    assert not store.exists()
    urine.train(file, store, "--only=lr", "--allow=treated")


def test_many_classes_with_names_that_stay_text(tmp_path):
    names = {"neg": "<script>", "trace": "=1+1"}

    def three(_, row):
        grade = row.pop("Leukocyte esterase")
        return row | {"Culture": names.get(grade, "other")}

    file = urine.rewrite(urine.write(tmp_path / "a.csv", 400), three)
    urine.train(file, tmp_path, "--only=lr,xgb,rf,nn5-int8,dlr-b")
    bundle = Store(tmp_path).bundle(urine.TASK, "1")
    assert all(card.figures["auroc"].low > 0.6 for card in bundle.cards.values())
    assert "<script>" not in bundle.report_path.read_text()

    rows = urine.rows_of(
        labwatt("predict", file, "--task=urine", "--models", tmp_path, "--details").stdout
    )
    assert {row["label"] for row in rows} == {"<script>", "'=1+1", "other"}
    shares = [float(cell) for name, cell in rows[0].items() if name.startswith("probability:")]
    assert (sum(shares), max(shares)) == pytest.approx((1, float(rows[0]["probability"])))


def test_a_killed_training_leaves_the_store_as_it_was(tmp_path):
    arguments = urine.train_arguments(urine.write(tmp_path / "a.csv"), tmp_path / "models")
    with subprocess.Popen(
        [*LABWATT, *map(str, arguments)], stderr=subprocess.PIPE, text=True
    ) as train:
        next(line for line in train.stderr if line.startswith("Training"))
        train.kill()
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--only=gpt", "no model 'gpt'"),
        ("--drop=Nitrate", "it has 'Nitrite'"),
        ("--only=knn", "patients' rows"),
    ],
)
def test_mistakes(tmp_path, option, message):
    assert message in failure(
        *urine.train_arguments(urine.write(tmp_path / "a.csv", 100), tmp_path, option)
    )
