"""The kernel gives the same bits as onnxruntime."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labwatt.backends.onnx_runtime import Graph
from labwatt.backends.trees.planner import make_plan
from labwatt.backends.trees.scorer import KernelGraph
from labwatt.bundle.store import Store
from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export
from labwatt.training.table.family import LabelledRows, all_families
from tests.support.released import released_store
from tests.support.trees import EXTREMES, awkward_rows, boosted_model, random_tree, sums_graph


def assert_same_bits(graph, rows):
    found = KernelGraph(make_plan(graph))({"features": rows})
    np.testing.assert_equal(found, Graph(graph)({"features": rows}))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.sampled_from([0, 1, 5, 40, 254, 255, 256, 900]), min_size=1, max_size=5),
    level_count=st.sampled_from([1, 10, 3000]),
    outputs=st.sampled_from([1, 2, 7]),
    one_output_a_leaf=st.booleans(),
    row_count=st.sampled_from([1, 31, 33, 256, 257, 700]),
)
def test_any_trees_on_any_rows(seed, sizes, level_count, outputs, one_output_a_leaf, row_count):
    random = np.random.default_rng(seed)
    levels = np.float32([*random.normal(size=level_count), *EXTREMES])
    trees = []
    for splits in sizes:
        tree = random_tree(random, splits, levels, outputs)
        if one_output_a_leaf:
            kept = np.eye(outputs)[random.integers(outputs, size=len(tree.left))]
            tree = replace(tree, values=tree.values * kept)
        trees.append(tree)
    assert_same_bits(sums_graph(trees), awkward_rows(random, row_count, levels))


def test_a_tree_1500_splits_deep_with_as_many_thresholds_on_one_field():
    random = np.random.default_rng(0)
    levels = np.float32(random.normal(size=5000))
    graph = sums_graph([random_tree(random, 1500, levels, is_chain=True)])
    assert_same_bits(graph, awkward_rows(random, 5000, levels))


@pytest.mark.parametrize("name", ["rf", "xgb", "fastforest", "dlr-b", "nb"])
@pytest.mark.parametrize("classes", [2, 4])
def test_each_family_that_is_stored_as_trees(name, classes):
    random = np.random.default_rng(0)
    labels = np.arange(240) % classes
    features = np.float32((random.normal(size=(240, 5)) + labels[:, None]).round(1))
    features[:, 0] = (labels + random.integers(2, size=240)) % 4
    features[random.random(features.shape) > 0.8] = np.nan
    family, rows = all_families()[name], LabelledRows(features, labels, classes, (4, 0, 0, 0, 0))
    fitted = family.fit(rows, family.candidates(rows, quick=True)[0])
    calibration = Calibration(0.9, np.full(1 if classes == 2 else classes, 0.1))
    exported, _ = export(fitted, calibration, features, features)
    assert (make_plan(exported.graph).before is not None) == (name == "fastforest")
    assert_same_bits(exported.graph, features)


@pytest.mark.parametrize(
    "path", ["uti/1/xgb", "uti/2/nb", "ward/1/xgb", "ward/1/xgb-lean", "ward/1/blend"]
)
def test_the_trees_that_the_first_release_stored(path, tmp_path):
    task, version, name = path.split("/")
    model = Store(released_store(tmp_path)).bundle(task, version).model(name)
    assert_same_bits(model.graph, model.check_inputs["features"])


def test_rows_that_are_not_contiguous_or_are_none():
    model = boosted_model()
    rows = model.check_inputs["features"]
    for view in (np.asfortranarray(rows), rows[::-2], rows[:0]):
        assert_same_bits(model.graph, view)


def test_rows_of_the_wrong_shape_or_type_are_refused():
    model = boosted_model()
    kernel, rows = KernelGraph(make_plan(model.graph)), model.check_inputs["features"]
    for wrong in (rows[:, :2], rows.astype(float)):
        with pytest.raises(ValueError, match="at least 3 float32 fields"):
            kernel({"features": wrong})
    with pytest.raises(Exception, match="invalid dimensions"):
        kernel({"features": np.hstack([rows, rows])})


def test_threads_share_a_kernel():
    model = boosted_model()
    kernel, rows = KernelGraph(make_plan(model.graph)), model.check_inputs["features"]
    batches = [{"features": np.tile(rows[start:], (8, 1))} for start in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(kernel, batches))
    np.testing.assert_equal(found, list(map(kernel, batches)))


@pytest.mark.parametrize("change", ["another comparison", "an average"])
def test_trees_of_another_meaning_are_left_to_onnxruntime(change):
    model = onnx.load_from_string(boosted_model().graph)
    attributes = model.graph.node[0].attribute
    if change == "an average":
        attributes.append(onnx.helper.make_attribute("aggregate_function", 0))
    else:
        modes = next(each.t for each in attributes if each.name == "nodes_modes")
        modes.raw_data = bytes(len(modes.raw_data))
    assert make_plan(model.SerializeToString()) is None


@pytest.mark.parametrize("flaw", ["a negative field", "a shared split", "a NaN threshold"])
def test_trees_that_the_layout_cannot_hold_are_left_to_onnxruntime(flaw):
    random = np.random.default_rng(0)
    tree = random_tree(random, 20, np.float32([0, 1, 2]))
    if flaw == "a negative field":
        tree.feature[0] = -1
    elif flaw == "a shared split":
        tree.left[0] = tree.right[0] = np.flatnonzero(tree.left >= 0)[1]
    else:
        tree.threshold[0] = np.nan
    assert make_plan(sums_graph([tree])) is None
