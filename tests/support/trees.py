"""Random ensembles of trees, and rows that fall on and beside their thresholds."""

import numpy as np

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.model import Model
from labwatt.training.calibration import Calibration
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import TreeArrays, write_sum
from tests.support.bundles import card

FIELDS = 3
EXTREMES = np.float32([-np.inf, np.inf, 0, -0.0, 1e-45, 3e38, -3e38])


def random_tree(random, splits, levels, outputs=1, is_chain=False):
    """Splits a random leaf each time, or in a chain the newest one."""
    size = 2 * splits + 1
    left, leaves = np.full(size, -1), [0]
    for child in range(1, size, 2):
        left[leaves.pop(-1 if is_chain else random.integers(len(leaves)))] = child
        leaves += child, child + 1
    thresholds = random.choice(levels, size)
    missing_goes_left = random.random(size) < 0.5
    fields = random.integers(FIELDS, size=size)
    if is_chain:  # Rising thresholds on one field let rows reach every depth.
        thresholds, fields, missing_goes_left = np.sort(thresholds), fields * 0, fields < 0
    values = random.normal(size=(size, outputs))
    return TreeArrays(fields, thresholds, left, left + 1, missing_goes_left, values)


def awkward_rows(random, count, levels):
    with np.errstate(over="ignore"):
        beside = np.nextafter(levels, -np.inf), np.nextafter(levels, np.inf)
    rows = random.choice(np.concatenate([levels, *beside]), (count, FIELDS))
    odd = random.random(rows.shape) < 0.2
    rows[odd] = random.choice([*EXTREMES, *[np.nan] * 7], odd.sum())
    return rows


def sums_graph(trees):
    graph, outputs = FeatureGraph(FIELDS), trees[0].values.shape[1]
    return graph.finish(sums=(write_sum(graph, trees, np.zeros(outputs)), ["rows", outputs]))


def boosted_model(seed=0):
    """A model on which the kernel is many times cheaper than onnxruntime."""
    random = np.random.default_rng(seed)
    levels = np.float32(random.normal(size=20))
    graph = FeatureGraph(FIELDS)
    sums = write_sum(graph, [random_tree(random, 15, levels) for _ in range(300)], np.zeros(1))
    probabilities = Calibration(0.05, np.zeros(1)).write(graph, sums)
    content = graph.finish(probabilities=(probabilities, ["rows", 2]))
    inputs = {"features": awkward_rows(random, 256, levels)}
    return Model(card("boosted"), content, inputs, Graph(content)(inputs))
