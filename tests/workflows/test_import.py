"""`labwatt import`, `import_model` and `train --with`, from the user's model to its answers."""

import json

import numpy as np
import onnx
import pytest
from sklearn.ensemble import RandomForestClassifier

import labwatt
from labwatt.evaluation.cutoffs import choose_cutoff
from tests.support import servers
from tests.support.own_models import COLUMNS, NUMBERS, network, pipeline, specimens

OLD, NEW, LATER = (specimens(seed=seed) for seed in range(3))
FOREST = pipeline(RandomForestClassifier(10, random_state=0)).fit(OLD[COLUMNS], OLD.Outcome)
QUICKLY = {"target": "Outcome", "quick": True}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def forest(store):
    return labwatt.import_model(
        FOREST, NEW, task="forest", out=store, name="mine", cutoff=0.7, **QUICKLY
    )


@pytest.fixture(scope="module")
def printed(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    onnx.save(network(batch=1)[0], folder / "net.onnx")
    NEW.to_csv(folder / "new.csv", index=False)
    options = ["--target=Outcome", "--task=net", "--out", store, "--quick", "--predictions=p.csv"]
    arguments = ["import", "net.onnx", "new.csv", "--fields", ",".join(NUMBERS), *options]
    return servers.labwatt(*arguments, cwd=folder)


def test_imported_models_give_their_own_probabilities_through_grpc(store, forest, printed):
    with servers.serving(store) as server:
        by_forest = labwatt.predict(LATER, task="forest", server=server.address)
        by_network = labwatt.predict(LATER, task="net", server=server.address)
    own, answered = FOREST.predict_proba(LATER[COLUMNS])[:, 1], by_forest.label.notna()
    assert answered.mean() > 0.95
    np.testing.assert_allclose(by_forest.probability[answered], own[answered], atol=1e-6)
    assert ((by_forest.label == "positive") == (own >= 0.7))[answered].all()

    has_gap = LATER.Index.isna()
    assert by_network.refusal[has_gap].str.contains("Index").all()
    np.testing.assert_allclose(
        by_network.probability[~has_gap], network()[1](LATER[~has_gap]), atol=2e-6
    )


def test_the_figures_count_every_row_at_the_given_cutoff(forest):
    assert (forest.default_model, forest.models["mine"].cutoff, forest.live) == ("mine", 0.7, True)
    found = (FOREST.predict_proba(NEW[COLUMNS])[:, 1] >= 0.7) & forest.predictions.refusal.isna()
    expected = found[NEW.Outcome == "positive"].mean()
    assert forest.models["mine"].figures["sensitivity"].value == pytest.approx(expected)


def test_the_page_and_the_terminal_say_what_cannot_be_known(forest, printed):
    page = forest.report.read_text()
    for text in (page, printed.stdout):
        assert "cannot know whether the model" in text
        assert "served graph is within" in text
    assert "Learned from" not in page
    assert "'Index' is missing" in printed.stderr
    assert "required = false" not in printed.stderr


def test_a_picked_cutoff_is_not_judged_on_the_rows_that_picked_it(store):
    graph, positive = network()
    table = specimens(seed=4, gaps=False)
    result = labwatt.import_model(
        graph, table, task="picked", out=store, fields=NUMBERS, sensitivity=1, **QUICKLY
    )
    own, model = positive(table[table.Outcome == "positive"]), result.models["imported"]
    assert model.cutoff < own.min()
    # The lowest case falls below the cutoff that the other rows give.
    assert result.predictions["label:imported"][positive(table) == own.min()].item() == "negative"


def test_rows_that_the_model_cannot_score_do_not_move_its_cutoff(store, printed):
    whole = NEW[NEW.Index.notna()]
    cutoff = choose_cutoff((whole.Outcome == "positive").to_numpy(), network()[1](whole))
    (card,) = json.loads((store / "net/1/manifest.json").read_text())["models"]
    assert card["cutoff"] == pytest.approx(cutoff, abs=1e-6)


def test_recalibration_changes_the_probabilities_only_if_asked(store):
    graph, positive = network()
    table = specimens(gaps=False)
    result = labwatt.import_model(
        graph, table, task="scaled", out=store, fields=NUMBERS, recalibrate=True, **QUICKLY
    )
    served = labwatt.predict(table, task="scaled", models=store).probability
    prevalence = (table.Outcome == "positive").mean()
    assert abs(served.mean() - prevalence) < 0.01 < abs(positive(table).mean() - prevalence)
    assert "before it was recalibrated" in repr(result)


def test_a_model_that_saw_the_rows_answers_only_when_named(store):
    result = labwatt.train(
        OLD, task="beside", out=store, only="lr", drop="Stage", with_model=FOREST, **QUICKLY
    )
    auroc = {name: model.figures["auroc"].value for name, model in result.models.items()}
    assert auroc["imported"] > auroc["lr"] + 0.05
    assert result.default_model == "lr"
    with pytest.raises(labwatt.NoRouteError):
        labwatt.predict(LATER, task="beside", models=store, min_auroc=auroc["lr"] + 0.03)
    named = labwatt.predict(NEW, task="beside", models=store, model="imported").probability
    np.testing.assert_allclose(
        named.dropna(), FOREST.predict_proba(NEW[COLUMNS])[named.notna(), 1], atol=1e-6
    )


@pytest.mark.parametrize(("seen", "default"), [(OLD, "lr"), (NEW, "imported")])
def test_on_a_test_file_it_wins_or_loses_by_that_file_alone(store, seen, default):
    model = pipeline(RandomForestClassifier(10, random_state=0)).fit(seen[COLUMNS], seen.Outcome)
    result = labwatt.train(
        OLD,
        test=NEW,
        task="tested",
        out=store,
        only="lr",
        drop="Stage",
        with_model=model,
        **QUICKLY,
    )
    assert result.default_model == default
    assert result.models["imported"].imported.rows_compared == len(OLD) + len(NEW)


def test_options_for_a_model_need_the_model(store):
    with pytest.raises(labwatt.InputError, match="--fields describes a model of your own"):
        labwatt.train(OLD, task="none", out=store, fields="Marker", **QUICKLY)
