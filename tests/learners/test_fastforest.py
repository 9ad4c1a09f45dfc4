import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.tree import DecisionTreeClassifier

from labwatt.learners.fastforest import FastForestClassifier
from labwatt.learners.random_tree import LEAF, subspace_size


def one_tree(values, labels, **settings):
    """A tree that sees every row of one column."""
    forest = FastForestClassifier(1, subsample=1.0, random_state=0, **settings)
    return forest.fit(np.reshape(values, (-1, 1)), labels)


@pytest.mark.parametrize(
    ("node_rows", "dynamic", "tries"),
    [(1000, True, 5), (125, True, 5), (100, True, 8), (100, False, 5)],
)
def test_small_nodes_try_more_columns(node_rows, dynamic, tries):
    assert subspace_size(24, 1000, node_rows, dynamic) == tries


def test_sampled_cuts_lie_at_even_steps_and_still_reach_a_boundary_between_them():
    values = np.arange(128)  # log2(128) + 1 = 8 steps, so a cut after every 16th value
    forest = one_tree(values, values > 40)
    assert forest.trees_[0].threshold[0] in (31.5, 47.5)
    assert forest.score(values[:, None], values > 40) == 1


@pytest.mark.parametrize("seed", range(5))
def test_without_sampling_the_cut_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    values = random.lognormal(size=300).round(1)
    labels = np.digitize(values + random.normal(size=300), [1, 2])
    values[random.random(300) < 0.1] = np.nan
    ours = one_tree(values, labels, sample_splits=False).trees_[0]
    theirs = DecisionTreeClassifier(criterion="entropy").fit(values[:, None], labels).tree_
    assert ours.threshold[0] == pytest.approx(theirs.threshold[0])
    assert ours.missing_left[0] == theirs.missing_go_to_left[0]


def test_each_tree_sees_half_the_rows_once():
    # With a class for each row, a tree's leaves list its sample.
    with pytest.warns(UserWarning, match="unique classes"):
        forest = FastForestClassifier(3, random_state=0).fit(np.arange(41)[:, None], np.arange(41))
    assert [np.sum(tree.column == LEAF) for tree in forest.trees_] == [20, 20, 20]


@pytest.mark.parametrize("like", [0, 1, 2])
def test_missing_values_go_where_training_found_them(like):
    forest = one_tree([1, 1, 1, 2, 2, 2, np.nan, np.nan], [0, 0, 0, 1, 1, 1, like, like])
    assert forest.predict_proba([[np.nan]])[0, like] == 1
    assert list(forest.predict([[-1e38], [1e38]])) == [0, 1]


def test_a_first_missing_value_follows_the_majority():
    assert one_tree([1, 1, 1, 2], [0, 0, 0, 1]).predict([[np.nan]]) == 0
    assert one_tree([1, 2, 2, 2], [0, 1, 1, 1]).predict([[np.nan]]) == 1


@pytest.mark.parametrize("pair", [(-3e38, 3e38), (0, 1e-45), (1 + 2**-23, 1 + 2**-22)])
def test_separates_neighbouring_and_extreme_floats(pair):
    assert list(one_tree(pair, [0, 1]).predict(np.reshape(pair, (2, 1)))) == [0, 1]


def test_draws_past_its_subspace_to_find_the_one_useful_column():
    rows = np.zeros((40, 200))
    rows[20:, 137] = 1
    forest = FastForestClassifier(5, random_state=0).fit(rows, rows[:, 137])
    assert {tree.column[0] for tree in forest.trees_} == {137}


def test_leaves_keep_their_least_rows():
    labels = np.arange(100) % 2
    tree = one_tree(np.arange(100), labels, min_samples_leaf=20, sample_splits=False).trees_[0]
    cuts = np.sort(tree.threshold[tree.column != LEAF])
    assert len(cuts) and np.diff([-0.5, *cuts, 99.5]).min() >= 20


def test_the_forest_does_not_depend_on_the_threads():
    rows, labels = load_wine(return_X_y=True)
    alone, together = (
        FastForestClassifier(20, n_jobs=threads, random_state=0)
        .fit(rows, labels)
        .predict_proba(rows)
        for threads in (1, 3)
    )
    np.testing.assert_array_equal(alone, together)
