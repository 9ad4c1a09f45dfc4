"""`labwatt.train` and `labwatt.train_series`, as a scientist calls them from a notebook."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import labwatt
from labwatt.bundle.store import Store
from labwatt.evaluation.roc import auroc
from tests.support import urine
from tests.support.series import TARGET, write_ward


def train(table, out, **options):
    options = {"target": "Culture", "only": "lr", "quick": True} | options
    return labwatt.train(table, task=urine.TASK, out=out, **options)


def stored(result):
    return Store(result.store).bundle(result.task, result.version)


def auroc_of(predictions, model, positive="positive"):
    answered = predictions[predictions["refusal"].isna()]
    return roc_auc_score(answered["truth"] == positive, answered[f"probability:{model}"])


@pytest.fixture(scope="module")
def cultures(tmp_path_factory):
    return urine.write(tmp_path_factory.mktemp("cultures") / "cultures.csv")


def test_the_result_describes_the_version_and_nothing_is_printed(cultures, tmp_path, capfd):
    result = train(str(cultures), str(tmp_path), only=["lr", "xgb-lean"], drop="pH, Sex")
    assert capfd.readouterr() == ("", "")
    bundle = stored(result)
    assert (result.task, result.version, result.live) == (urine.TASK, "1", True)
    assert result.report == bundle.report_path
    assert result.default_model == bundle.manifest.default_model
    assert result.models.keys() == {"lr", "xgb-lean"}
    for name, model in result.models.items():
        assert model.figures == bundle.cards[name].figures
        assert model.joules == bundle.training_profile().costs[name].joules
        assert str(model.figures["auroc"]) in repr(result)
    made = {column.name: column.made for column in result.columns}
    assert (made["pH"], made["Protein"], made["Culture"]) == ("left out", "grade", "outcome")
    assert any("Is each known before the result?" in notice for notice in result.notices)

    second = train(cultures, tmp_path, verbose=True)
    assert "Training lr" in capfd.readouterr().err
    assert not second.live and repr(second).startswith("Version 2 of urine is saved, but not live")


def test_a_frame_gives_the_files_models_and_predictions_of_its_own_kind(cultures, tmp_path):
    table = pd.read_csv(cultures, dtype=str, keep_default_na=False)
    table.index = table.index[::-1] * 10
    from_file, from_pandas = train(cultures, tmp_path), train(table, tmp_path)
    from_polars = train(pl.read_csv(cultures, infer_schema=False), tmp_path)
    for result in (from_pandas, from_polars):
        assert stored(result).model("lr").graph == stored(from_file).model("lr").graph
    assert isinstance(from_polars.predictions, pl.DataFrame)
    own_rows = table.loc[from_pandas.predictions.index]
    assert own_rows["Specimen ID"].tolist() == from_pandas.predictions["id"].tolist()
    assert own_rows["Culture"].tolist() == from_pandas.predictions["truth"].tolist()


def test_a_test_frame_and_frames_of_outcomes(cultures, tmp_path):
    training = pd.read_csv(cultures, dtype=str, keep_default_na=False)
    test = pd.read_csv(urine.write(tmp_path / "t.csv", 300, 1), dtype=str, keep_default_na=False)
    test.index += 5000
    test.loc[5007, "Nitrite"] = "mauve"
    result = train(
        training.drop(columns="Culture"),
        tmp_path,
        outcomes=training[["Specimen ID", "Culture"]],
        test=test.drop(columns="Culture"),
        test_outcomes=test[["Specimen ID", "Culture"]],
    )
    predictions, figures = result.predictions, result.models["lr"].figures
    assert predictions["truth"].equals(test["Culture"].astype(predictions["truth"].dtype))
    assert "mauve" in predictions.loc[5007, "refusal"]
    assert predictions.loc[5007, ["label:lr", "probability:lr"]].isna().all()
    assert auroc_of(predictions, "lr") == pytest.approx(figures["auroc"].value, abs=1e-12)
    positives = predictions[predictions["truth"] == "positive"]
    found = (positives["label:lr"] == "positive").sum() / len(positives)
    assert found == pytest.approx(figures["sensitivity"].value)


@pytest.mark.parametrize(("rows", "variances"), [(1600, 1), (300, 2)])
def test_only_a_cross_validated_auroc_has_twice_delongs_variance(tmp_path, rows, variances):
    result = train(urine.write(tmp_path / "a.csv", rows), tmp_path / "models")
    answered = result.predictions[result.predictions["refusal"].isna()]
    truth = (answered["truth"] == "positive").to_numpy(int)
    delong = auroc(truth, answered["probability:lr"].to_numpy(float))
    reported = result.models["lr"].figures["auroc"]
    widening = (reported.value - reported.low) / (delong.value - delong.low)
    # Rows that are copies of each other count as one patient, which widens it a little more.
    assert widening**2 == pytest.approx(variances, rel=0.02)


@pytest.mark.parametrize(("rows", "method"), [(1600, "hold-out"), (300, "nested")])
def test_the_reports_auroc_can_be_recomputed_from_the_predictions_file(tmp_path, rows, method):
    table, file = urine.write(tmp_path / "a.csv", rows), tmp_path / "held-out.csv"
    result = train(table, tmp_path / "models", only="lr,rf", predictions=file)
    assert method in result.evaluation
    predictions = pd.read_csv(file)
    for name, model in result.models.items():
        area = auroc_of(predictions, name)
        assert area == pytest.approx(model.figures["auroc"].value, abs=1e-12)
        assert f"{area:.3f}" in result.report.read_text()
    specimen_id = predictions["id"][0].encode()
    for path in filter(Path.is_file, result.store.rglob("*")):
        assert specimen_id not in path.read_bytes()


def test_predictions_replace_only_earlier_predictions(cultures, tmp_path):
    before = cultures.read_bytes()
    with pytest.raises(labwatt.InputError, match="without losing what is there"):
        train(cultures, tmp_path, predictions=cultures)
    with pytest.raises(labwatt.InputError, match="not a folder that you can write"):
        train(cultures, tmp_path, predictions=tmp_path / "absent" / "a.csv")
    assert cultures.read_bytes() == before and not any(tmp_path.iterdir())
    (file := tmp_path / "a.csv").write_text("id,truth,refusal,label:xgb\n")
    train(cultures, tmp_path, predictions=file)
    assert "probability:lr" in pd.read_csv(file)


def test_the_seed_decides_the_split(cultures, tmp_path):
    first, again, other = (train(cultures, tmp_path, seed=seed) for seed in (3, 3, 4))
    assert first.predictions.equals(again.predictions)
    assert set(first.predictions["id"]) != set(other.predictions["id"])


def test_early_warning_from_frames(tmp_path):
    stays, outcomes = map(pd.read_csv, write_ward(tmp_path))
    options = {"target": TARGET, "task": "ward", "out": tmp_path, "quick": True}
    result = labwatt.train_series(stays, outcomes=outcomes, **options)
    other = labwatt.train_series(stays, outcomes=outcomes, seed=1, cutoff=0.3, **options)
    assert {model.cutoff for model in other.models.values()} == {0.3}
    for name, model in result.models.items():
        assert auroc_of(result.predictions, name, "yes") == pytest.approx(
            model.figures["auroc"].value
        )
    assert set(result.predictions["id"]) != set(other.predictions["id"])
    assert "HR" in [column.name for column in result.columns]
    report = result.report.read_text()
    assert "a quick run" in report and "Bucket bagging" not in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": "gpt"}, "no model 'gpt'"),
        ({"drop": "Nitrate"}, "it has 'Nitrite'"),
        ({"only": "knn"}, "patients' rows"),
        ({"sensitivty": 0.9}, "did you mean 'sensitivity'"),
        ({"test": [1, 2]}, "not a table"),
        ({"schema": "absent.toml"}, "absent.toml"),
    ],
)
def test_mistakes(cultures, tmp_path, options, message):
    with pytest.raises(labwatt.InputError, match=message):
        train(cultures, tmp_path, **options)


def test_shuffled_outcomes_give_no_routable_model(tmp_path):
    coin = np.random.default_rng(0).choice(["positive", "negative"], 300)
    file = urine.write(tmp_path / "a.csv", 300)
    urine.rewrite(file, lambda n, row: row | {"Culture": coin[n]})
    result = train(file, tmp_path, only="rf")
    assert "nested 3-fold" in result.evaluation
    assert not result.live and "No model is clearly better than chance" in repr(result)


def test_a_patient_stays_on_one_side(tmp_path):
    """Each patient has one coin-toss outcome and one telltale number, in ten specimens."""
    random = np.random.default_rng(0)
    outcomes, marks = random.choice(["yes", "no"], 60), random.random(60)
    lines = [f"P{n % 60},{marks[n % 60]},{random.random()},{outcomes[n % 60]}" for n in range(600)]
    (file := tmp_path / "a.csv").write_text("\n".join(["patient,mark,noise,Culture", *lines]))
    mixed = train(file, tmp_path, only="rf", group="noise").models["rf"].figures["auroc"]
    apart = train(file, tmp_path, only="rf").models["rf"].figures["auroc"]
    assert mixed.value > 0.85 and apart.value < 0.7


def test_the_newest_rows_can_be_held_out(tmp_path):
    def dated(n, row):
        flipped = {"positive": "negative", "negative": "positive"}[row["Culture"]]
        return row | {
            "Day": f"{2030 - n // 200}-01-31",
            "Culture": flipped if n < 200 else row["Culture"],
        }

    file = urine.rewrite(urine.write(tmp_path / "a.csv", 800), dated)
    assert train(file, tmp_path, latest="Day").models["lr"].figures["auroc"].high < 0.5


def test_a_leak_stops_training_until_it_is_allowed(tmp_path):
    def leaking(_, row):
        return row | {"Treated": "yes" if row["Culture"] == "positive" else "no"}

    file, store = urine.rewrite(urine.write(tmp_path / "a.csv", 200), leaking), tmp_path / "models"
    with pytest.raises(labwatt.InputError, match="Treated alone would give the outcome away"):
        train(file, store)
    assert not store.exists()
    assert train(file, store, allow="treated").models["lr"].figures["auroc"].value == 1
