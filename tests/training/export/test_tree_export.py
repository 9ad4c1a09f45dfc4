import numpy as np
import pytest

from labwatt.backends.onnx_runtime import Graph
from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export, probabilities_of
from labwatt.training.table.family import LabelledRows, all_families


@pytest.mark.parametrize("name", ["rf", "xgb", "fastforest", "dlr-b", "nb"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("spread", [0, 1], ids=["trees of one leaf", "usual"])
def test_a_graph_gives_its_models_answers_with_gaps_too(name, classes, spread):
    random = np.random.default_rng(0)
    labels = np.arange(240) % classes
    features = np.float32(spread * (random.normal(size=(240, 5)) + labels[:, None]).round(1))
    features[spread * random.random(features.shape) > 0.8] = np.nan
    family, rows = all_families()[name], LabelledRows(features, labels, classes, (0,) * 5)
    fitted = family.fit(rows, family.candidates(rows, quick=True)[0])
    unchanged = Calibration(1.0, np.zeros(1 if classes == 2 else classes))
    _, found = export(fitted, unchanged, features, features)
    assert found == pytest.approx(unchanged.probabilities(fitted.scores(features)), abs=1e-5)


@pytest.mark.parametrize("name", ["rf", "fastforest", "knn"])
def test_votes_give_the_same_bits_alone_as_in_a_batch(name):
    labels = np.arange(240) % 2
    features = np.float32(np.random.default_rng(0).normal(size=(240, 25)) + 0.3 * labels[:, None])
    family, rows = all_families()[name], LabelledRows(features, labels, 2, (0,) * 25)
    fitted = family.fit(rows, family.candidates(rows, quick=True)[0])
    exported, batched = export(fitted, Calibration(1.0, np.zeros(1)), features, features)
    alone = probabilities_of(Graph(exported.graph), features, rows_per_run=1)
    assert alone.tolist() == batched.tolist()
