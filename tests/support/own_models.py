"""A small table with categories and gaps, and models that are trained on it outside labwatt."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

NUMBERS = ["Marker", "Index", "Score"]
WORDS = ["Ward", "Smear"]
COLUMNS = ["Marker", "Ward", "Index", "Smear", "Score"]


def specimens(count=240, seed=0, gaps=True):
    """Values have one decimal, so that new ones often fall on a threshold between old ones."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "Marker": random.normal(20, 4, count).round(1),
            "Ward": random.choice(["renal", "ICU", "day", "clinic", "unknown"], count),
            "Index": random.gamma(2, 2, count).round(1),
            "Smear": random.choice(["neg", "negative", "few", "many"], count),
            "Score": random.integers(0, 30, count).astype(float),
        }
    )
    risk = (table.Marker - 20) / 2 + table.Index / 3 + 2 * table.Ward.isin(["ICU", "renal"])
    risk += 1.5 * (table.Smear == "neg") + table.Score / 15 + random.logistic(size=count)
    table["Outcome"] = np.where(risk > 4, "positive", "negative")
    table["Stage"] = np.array(["low", "mid", "high"])[np.digitize(risk, [2.5, 5])]
    if gaps:
        for column in ("Index", "Smear"):
            table[column] = table[column].mask(random.random(count) < 0.2)
    return table


def is_positive(table):
    return (table.Outcome == "positive").astype(int)


def with_categories(table):
    """The wards are not in alphabetical order, so that their codes cannot be guessed."""
    wards = pd.CategoricalDtype(["unknown", "renal", "day", "ICU", "clinic"])
    return table[COLUMNS].astype({"Ward": wards, "Smear": "category"})


def pipeline(classifier, sparse_threshold=0.3):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    words = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    parts = [("words", words, WORDS), ("numbers", numbers, NUMBERS)]
    return make_pipeline(ColumnTransformer(parts, sparse_threshold=sparse_threshold), classifier)


def network(last="Sigmoid", outputs=1, batch="batch", reshapes=False, output="output", opset=17):
    """Returns a graph as PyTorch writes one over NUMBERS, and its probabilities as a function."""
    weights = {
        "fc1.weight": np.array([[0.5, 0.3, 0.07], [-0.2, 0.1, 0.0]], np.float32),
        "fc1.bias": np.array([-8, 4], np.float32),
        "fc2.weight": np.array([[-0.2, 0.3], [0.8, -0.3]], np.float32)[-outputs:],
        "fc2.bias": np.array([1, -3], np.float32)[-outputs:],
    }
    nodes = [
        helper.make_node("Gemm", ["input", "fc1.weight", "fc1.bias"], ["/fc1"], transB=1),
        helper.make_node("Relu", ["/fc1"], ["/relu"]),
        helper.make_node("Reshape", ["/relu", "shape"], ["/view"]),
        helper.make_node("Gemm", ["/view", "fc2.weight", "fc2.bias"], ["/fc2"], transB=1),
        helper.make_node(last, ["/fc2"], [output], doc_string="/home/someone/net.py"),
    ]
    constants = weights | {"shape": np.array([batch if reshapes else -1, 2])}
    graph = helper.make_graph(
        nodes,
        "main_graph",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [batch, 3])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, [batch, outputs])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )

    def positive(table):
        hidden = table[NUMBERS].to_numpy() @ weights["fc1.weight"].T + weights["fc1.bias"]
        logits = np.maximum(hidden, 0) @ weights["fc2.weight"].T + weights["fc2.bias"]
        return 1 / (1 + np.exp(-(np.diff(logits) if outputs == 2 else logits)[:, 0]))

    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8), positive
