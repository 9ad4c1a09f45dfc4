import pickle
import re

import lightgbm
import numpy as np
import onnx
import pytest
import xgboost
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from labwatt import InputError
from tests.support.own_models import COLUMNS, NUMBERS, WORDS, network, specimens

OLD, NEW = specimens(gaps=False), specimens(seed=1, gaps=False)
ROWS = OLD[NUMBERS].to_numpy(np.float32)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"opset": 9}, {}),
        ({"last": "Softmax", "outputs": 2}, {}),
        ({"last": "LogSoftmax", "outputs": 2}, {}),
        ({"last": "Identity", "output": "logits"}, {}),
        ({"last": "Identity", "outputs": 2}, {"scores": "logits"}),
        ({"batch": 1}, {}),
        ({"batch": 1, "reshapes": True}, {}),
        ({"batch": 7, "reshapes": True}, {}),
    ],
)
def test_a_network_keeps_its_probabilities(wrap, shape, options):
    graph, positive = network(**shape)
    wrapped = wrap(graph, NEW[NEW.columns[::-1]], fields=NUMBERS, **options)
    np.testing.assert_allclose(wrapped.probabilities[:, 1], positive(NEW), atol=2e-6)
    assert (b"Scan" in wrapped.graph) == shape.get("reshapes", False)
    assert b"someone" not in wrapped.graph


def test_a_network_is_not_trusted_with_gaps(wrap):
    assert wrap(network()[0], specimens(), fields=NUMBERS).required == set(NUMBERS)


def test_an_output_that_may_be_no_logit_is_asked_about_or_proved(wrap):
    graph, positive = network(last="Identity")
    with pytest.raises(InputError, match="may be a regressor"):
        wrap(graph, NEW, fields=NUMBERS)
    with pytest.raises(InputError, match="which are not probabilities"):
        wrap(graph, NEW, fields=NUMBERS, scores="probabilities")
    wrapped = wrap(graph, NEW.assign(Mine=positive(NEW)), fields=NUMBERS, expect="Mine")
    assert wrapped.record.difference_from_expected < 2e-6


@pytest.mark.parametrize("zipmap", [True, False])
def test_a_converted_pipeline_takes_an_input_for_each_column(wrap, zipmap):
    words = make_pipeline(
        SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder()
    )
    prepare = make_column_transformer(
        (words, ["Smear"]),
        (OneHotEncoder(), ["Ward"]),
        (SimpleImputer(), ["Index", "Score"]),
        remainder="passthrough",
    )
    old, new = (specimens(seed=seed).fillna({"Smear": ""}) for seed in (0, 1))
    new = new[new.Ward != "clinic"]
    model = make_pipeline(prepare, LogisticRegression(solver="newton-cholesky")).fit(
        old[COLUMNS], old.Stage
    )
    types = [
        (name, (StringTensorType if name in WORDS else FloatTensorType)([None, 1]))
        for name in COLUMNS
    ]
    wrapped = wrap(to_onnx(model, initial_types=types, options={"zipmap": zipmap}), new, "Stage")
    np.testing.assert_allclose(wrapped.probabilities, model.predict_proba(new[COLUMNS]), atol=1e-5)
    assert wrapped.required == {"Marker", "Ward"}
    assert "clinic" in wrapped.fields["Ward"].words


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, random_state=0),
        MLPClassifier((4,), max_iter=80, learning_rate_init=0.02, random_state=1),
    ],
)
def test_the_positive_class_is_read_from_the_graph(wrap, model):
    names = {"positive": "abnormal", "negative": "normal"}
    model.fit(ROWS, OLD.Outcome.map(names))
    graph = to_onnx(model, ROWS, options={"zipmap": False})
    wrapped = wrap(graph, NEW.assign(Outcome=NEW.Outcome.map(names)), fields=NUMBERS)
    own = model.predict_proba(NEW[NUMBERS].to_numpy(np.float32))
    np.testing.assert_allclose(wrapped.probabilities[:, 1], own[:, 0], atol=1e-5)
    # The converter has lost the side to which the forest sends gaps.
    assert wrapped.required == set(NUMBERS)


def test_whole_numbers_that_a_graph_encodes_become_words(wrap):
    old, new = (each.assign(Score=each.Score.astype(int) % 3) for each in (OLD, NEW))
    prepare = make_column_transformer((OneHotEncoder(), ["Score"]), ("passthrough", ["Marker"]))
    model = make_pipeline(prepare, LogisticRegression()).fit(old[["Score", "Marker"]], old.Outcome)
    types = [("Score", Int64TensorType([None, 1])), ("Marker", FloatTensorType([None, 1]))]
    wrapped = wrap(to_onnx(model, initial_types=types), new)
    np.testing.assert_allclose(wrapped.probabilities, model.predict_proba(new), atol=1e-5)
    # The guard would admit a number 3, at which the encoder fails the whole batch.
    assert wrapped.fields["Score"].words == ("0", "1", "2")


def custom_operator():
    graph = network()[0]
    graph.graph.node[1].domain = "com.example"
    return graph.SerializeToString()


def outside_weights():
    graph = network()[0]
    onnx.external_data_helper.set_external_data(graph.graph.initializer[0], "net.onnx.data")
    graph.graph.initializer[0].ClearField("raw_data")
    return graph.SerializeToString()


def stored_rows():
    graph = network()[0]
    graph.graph.initializer.append(numpy_helper.from_array(ROWS.T, "kept"))
    return graph.SerializeToString()


def two_outputs():
    graph = network()[0]
    graph.graph.output.append(helper.make_tensor_value_info("/relu", TensorProto.FLOAT, None))
    return graph.SerializeToString()


def endless_loop():
    graph = network()[0]
    graph.graph.node.append(helper.make_node("Loop", ["", "", "output"], ["looped"]))
    return graph.SerializeToString()


def tree_with_a_wild_branch():
    model = xgboost.XGBClassifier(n_estimators=1, n_jobs=1).fit(ROWS, OLD.Outcome == "positive")
    text = model.get_booster().save_raw("json")
    return text.replace(b'"left_children":[1,', b'"left_children":[100000000,')


def tree_that_leads_to_its_root():
    model = lightgbm.LGBMClassifier(n_estimators=1, n_jobs=1, verbose=-1).fit(ROWS, OLD.Outcome)
    return re.sub(r"left_child=\d", "left_child=0", model.booster_.model_to_string()).encode()


def converted(model, outcome):
    return lambda: to_onnx(model.fit(ROWS, outcome), ROWS).SerializeToString()


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (custom_operator, "custom operator 'com.example.Relu'"),
        (outside_weights, "keeps its weights in another file"),
        (stored_rows, "--keep-training-rows"),
        (endless_loop, "has a Loop"),
        (tree_with_a_wild_branch, "is damaged"),
        (tree_that_leads_to_its_root, "is damaged"),
        (two_outputs, "say with --output"),
        (converted(KNeighborsClassifier(), OLD.Outcome), "--keep-training-rows"),
        (converted(LinearRegression(), OLD.Marker), "is a regressor"),
        (lambda: network()[0].SerializeToString()[:200], "is damaged"),
        (lambda: b"", "is damaged"),
        (lambda: b'{"learner": {"attributes"', "is damaged"),
        (lambda: b"tree\nversion=v4\nnum_class=1\n", "is damaged"),
        (lambda: pickle.dumps(LogisticRegression()), "is a pickle"),
    ],
)
def test_an_unfit_file_gets_one_sentence(wrap, tmp_path, content, problem):
    (tmp_path / "model").write_bytes(content())
    with pytest.raises(InputError, match=problem) as caught:
        wrap(tmp_path / "model", NEW, fields=NUMBERS)
    assert "\n" not in str(caught.value)


def test_only_the_users_scores_can_show_that_a_graph_takes_gaps(wrap):
    model, table = RandomForestClassifier(5, random_state=0).fit(ROWS, OLD.Outcome), specimens()
    graph, said = to_onnx(model, ROWS), {"Index": {"required": False}}
    with pytest.raises(InputError, match="Nothing shows that the model can take a gap in 'Index'"):
        wrap(graph, table, fields=NUMBERS, fields_said=said)
    table["Mine"] = model.predict_proba(table[NUMBERS].to_numpy())[:, 1]
    with pytest.raises(InputError, match="differs from 'Mine'"):
        wrap(graph, table, fields=NUMBERS, fields_said=said, expect="Mine")
