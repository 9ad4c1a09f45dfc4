"""The families that wrap `labwatt.learners`, as onnxruntime runs them."""

from dataclasses import replace

import numpy as np
import pytest

from labwatt.backends.onnx_runtime import Graph
from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export
from labwatt.training.table.family import LabelledRows, all_families
from tests.support.clinic import clinic, trained

LOOK_UP = ["dlr", "dlr-b", "nb"]
ALL = [*LOOK_UP, "rks", "fastforest"]


def assert_graph_matches(fitted, exported, features):
    served = Graph(exported.graph)({"features": features})["probabilities"]
    scores = fitted.scores(features)
    logits = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(served, expected, atol=2e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ALL)
def test_the_graph_matches_on_gaps_extremes_and_a_word_that_training_lacked(name, classes):
    rows = clinic(classes)
    awkward = np.float32([[np.nan] * 5, [1e30, -1e30, 2, 4, 1], [0, 0, 0, np.nan, 0]])
    assert_graph_matches(*trained(name, rows), np.vstack([rows.features, awkward]))


@pytest.mark.parametrize("columns", [[0, 1], [3]], ids=["numbers", "words"])
@pytest.mark.parametrize("name", ALL)
def test_a_table_of_one_kind_exports(name, columns):
    whole = clinic(count=200)
    sizes = tuple(whole.category_sizes[column] for column in columns)
    rows = replace(whole, features=whole.features[:, columns].copy(), category_sizes=sizes)
    assert_graph_matches(*trained(name, rows), rows.features)


@pytest.mark.parametrize("name", ALL)
def test_a_table_that_teaches_nothing_gives_even_odds(name):
    rows = LabelledRows(np.ones((40, 2), np.float32), np.arange(40) % 2, 2, (0, 0))
    assert trained(name, rows)[1].check_probabilities == pytest.approx(0.5, abs=0.05)


def test_look_ups_agree_on_both_sides_of_every_bin_edge():
    fitted, exported = trained("dlr-b", clinic())
    edges = fitted.model.bins_[1].edges
    features = np.full((2 * len(edges), 5), np.nan, np.float32)
    features[:, 1] = np.append(edges, np.nextafter(edges, np.float32(np.inf)))
    assert_graph_matches(fitted, exported, features)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", LOOK_UP)
def test_each_contribution_is_its_own_fields_however_wide_the_table(name, classes):
    narrow = clinic(classes, count=300)
    noise = np.random.default_rng(1).integers(2, size=(300, 30)).astype(np.float32)
    features = np.hstack([noise, narrow.features])
    rows = replace(narrow, features=features, category_sizes=(0,) * 30 + narrow.category_sizes)
    fitted, exported = trained(name, rows)
    served = Graph(exported.explainer)({"features": features})
    expected = fitted.model.contributions(features).transpose(0, 2, 1)
    np.testing.assert_allclose(served["contributions"], expected, atol=1e-6)
    np.testing.assert_allclose(served["baseline"], fitted.model.baseline_, atol=1e-6)


@pytest.mark.parametrize("name", LOOK_UP)
def test_look_up_tables_hold_no_training_value_and_do_not_grow_with_the_rows(name):
    rows = clinic(count=1200)
    graph = trained(name, rows)[1].graph
    values = rows.features[:, 0][~np.isnan(rows.features[:, 0])]
    assert not any(value.tobytes() in graph for value in values)
    assert len(trained(name, clinic(count=12_000))[1].graph) < 1.3 * len(graph)


def test_a_wide_table_of_many_classes_is_explained_although_most_fields_go_unused():
    labels, features = np.arange(90) % 3, np.zeros((90, 70), np.float32)
    features[:, 0] = labels
    fitted = all_families()["dlr-b"].fit(LabelledRows(features, labels, 3, (0,) * 70), {"l1": 1.0})
    exported, probabilities = export(fitted, Calibration(1.0, np.zeros(3)), features, features)
    assert exported.explainer
    assert (probabilities.argmax(axis=1) == labels).all()
