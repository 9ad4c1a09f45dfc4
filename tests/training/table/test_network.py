from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from labwatt.training.table import network
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.network import Network


def random_layers(random, sizes):
    shapes = pairwise(sizes)
    return [(random.normal(size=shape), random.normal(size=shape[1])) for shape in shapes]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("widths", [[], [5], [5, 4, 3]])
@pytest.mark.parametrize("dropout", [0, 0.25])
def test_the_gradient_is_the_slope_of_the_log_loss(classes, widths, dropout, monkeypatch):
    monkeypatch.setattr(network, "HIDDEN_DROPOUT", dropout)
    random = np.random.default_rng(0)
    outputs = 1 if classes == 2 else classes
    layers = random_layers(random, [4, *widths, outputs])
    batch, labels = random.normal(size=(12, 4)), np.arange(12) % classes

    def log_loss(parameters):
        same_dropout = np.random.default_rng(1)
        *hidden, (last_weights, last_biases) = network._views(parameters, layers)
        values = batch
        for weights, biases in hidden:
            values = np.maximum(values @ weights + biases, 0)
            values = values * network._dropout(values.shape, dropout, same_dropout)
        scores = values @ last_weights + last_biases
        if classes == 2:
            scores = np.hstack([np.zeros_like(scores), scores])
        return -log_softmax(scores, axis=1)[np.arange(12), labels].mean()

    targets = np.eye(classes)[labels, -outputs:]
    found = network._gradient(layers, batch, targets, np.random.default_rng(1))
    assert found == pytest.approx(approx_fprime(network._flat(layers), log_loss), abs=1e-5)


def test_a_network_learns_what_no_line_can_and_pruned_weights_stay_zero():
    features = np.random.default_rng(0).normal(size=(800, 2)).astype(np.float32)
    labels = (features[:, 0] * features[:, 1] > 0).astype(int)
    rows = LabelledRows(features[:600], labels[:600], 2, (0, 0))
    trained = Network.train(rows, [32], epochs=40, input_dropout=0)
    assert np.mean((trained.scores(features[600:])[:, 0] > 0) == labels[600:]) > 0.9
    weights = np.concatenate([weights.ravel() for weights, _ in trained.pruned(rows, 0.5).layers])
    assert np.mean(weights == 0) == pytest.approx(0.5, abs=0.02)
