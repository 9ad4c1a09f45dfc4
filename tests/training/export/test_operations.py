"""The default model is chosen by a count of operations, which timing noise cannot move."""

from itertools import permutations

import numpy as np

from labwatt.bundle.draft import default_of, floor_of
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.operations import count_operations
from labwatt.training.export.trees import TreeArrays, write_sum
from tests.support.bundles import card, profile

FIELDS = 100


def network(units):
    graph = FeatureGraph(FIELDS)
    hidden = graph.affine(graph.features, np.ones((FIELDS, units)), np.zeros(units))
    scores = graph.affine(graph.add("Relu", hidden), np.ones((units, 1)), [0])
    return graph.finish(scores=(scores, ["rows", 1]))


def stumps(count):
    graph, zeros = FeatureGraph(FIELDS), np.zeros(3, int)
    left, right = np.array([1, -1, -1]), np.array([2, -1, -1])
    stump = TreeArrays(zeros, zeros + 0.5, left, right, zeros > 0, np.ones((3, 1)))
    return graph.finish(scores=(write_sum(graph, [stump] * count, np.zeros(1)), ["rows", 1]))


def test_more_work_counts_as_more():
    graphs = [stumps(5), network(64), network(512), stumps(2000)]
    counts = [count_operations(graph) for graph in graphs]
    assert counts == sorted(set(counts))


def test_no_timing_changes_the_default():
    counts = {"a": 900, "b": 300, "c": 310}
    cards = [card(name).model_copy(update={"operations": n}) for name, n in counts.items()]
    cards.append(card("worse", validation_score=0.8).model_copy(update={"operations": 1}))
    for joules in permutations([1, 2, 3, 4]):
        timed = profile(dict(zip([*counts, "worse"], joules, strict=True)))
        assert default_of(cards, floor_of(cards), timed) == "b"
