"""A small hand-built table task, whose right answers a test can work out for itself."""

import math
from datetime import UTC, datetime

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.draft import Draft, floor_of
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.bundle.profile import Cost, Profile
from labwatt.bundle.store import Store
from labwatt.bundle.table import TableSpec
from labwatt.evaluation.figure import Figure
from labwatt.lab.schema import Field, Schema, Target
from labwatt_client import pb, predict_request, specimen

TASK = "uti"
FIELDS = (
    Field(name="wbc", kind="number", plausible_min=0, plausible_max=1000),
    Field(name="ph", kind="number", required=False),
    Field(name="nitrite", kind="category", words=("negative", "positive")),
)
WEIGHTS = (0.1, 0.2, 1.5)
VALUES = {"wbc": 12, "ph": 6, "nitrite": "positive"}
ROW = (12, 6, 1)
# By name: backend, held-out AUROC, joules, and a bias that tells its answers from the others'.
MODELS = {
    "weak": ("neural", 0.70, 1e-7, -3.3),
    "lr": ("neural", 0.86, 1e-6, -3.2),
    "lean": ("trees", 0.897, 1e-5, -3.1),
    "forest": ("trees", 0.90, 1e-3, -3.0),
}
DEFAULT = "lean"


def probability(model=DEFAULT, row=ROW, shift=0.0):
    score = np.nan_to_num(row) @ WEIGHTS + MODELS[model][3] + shift
    return 1 / (1 + math.exp(-score))


def card(name, backend="trees", auroc=0.9, validation_score=None, explainable=False, **figures):
    values = {"auroc": auroc, "sensitivity": auroc - 0.1, "positive_rate": 0.3} | figures
    return ModelCard(
        name=name,
        description=f"Synthetic {name}",
        backend=backend,
        cutoff=0.5,
        validation_score=auroc if validation_score is None else validation_score,
        figures={k: Figure(value=v, low=v - 0.02, high=v + 0.02) for k, v in values.items()},
        explainable=explainable,
    )


def profile(joules_by_model, seconds=1e-6):
    costs = {
        name: Cost(joules=joules, seconds=seconds, joules_alone=joules, seconds_alone=seconds)
        for name, joules in joules_by_model.items()
    }
    return Profile(
        measured=datetime.now(UTC), machine="test", energy_source="estimate", costs=costs
    )


def logistic_graph(weights, bias, explain=False):
    constants = {
        "zero": np.float32(0),
        "weights": np.float32([[0, weight] for weight in weights]),
        "bias": np.float32([0, bias]),
    }
    nodes = [
        helper.make_node("IsNaN", ["features"], ["missing"]),
        helper.make_node("Where", ["missing", "zero", "features"], ["filled"]),
        helper.make_node("Gemm", ["filled", "weights", "bias"], ["scores"]),
        helper.make_node("Softmax", ["scores"], ["probabilities"]),
    ]
    outputs = ["probabilities"]
    if explain:
        constants |= {"row": np.float32(weights), "one": np.int64([1]), "base": np.float32([bias])}
        nodes += [
            helper.make_node("Mul", ["filled", "row"], ["terms"]),
            helper.make_node("Unsqueeze", ["terms", "one"], ["contributions"]),
            helper.make_node("Identity", ["base"], ["baseline"]),
        ]
        outputs += ["contributions", "baseline"]
    graph = helper.make_graph(
        nodes,
        "logistic",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(weights)])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def draft(task=TASK, fields=FIELDS, shift=0.0, miscalibrated=(), seconds=1e-6, rule_out=None):
    """`shift` moves every score; a `miscalibrated` model fails its check when it loads.

    With `rule_out`, every model has a grey zone from there to 0.5.
    """
    weights = np.resize(WEIGHTS, len(fields))
    inputs = {"features": np.ones((2, len(fields)), np.float32)}
    models = []
    for name, (backend, auroc, _, bias) in MODELS.items():
        graph = logistic_graph(weights, bias + shift)
        explainer = logistic_graph(weights, bias + shift, explain=True) if name == "lr" else None
        checked = logistic_graph(weights, 5) if name in miscalibrated else graph
        described = card(name, backend, auroc, explainable=bool(explainer))
        described = described.model_copy(update={"rule_out_cutoff": rule_out})
        models.append(Model(described, graph, inputs, Graph(checked)(inputs), explainer))
    classes = ("negative", "positive")
    target = Target(column="culture", classes=classes, class_of_word={c: c for c in classes})
    return Draft(
        task,
        TableSpec(inputs=Schema(fields=fields), target=target),
        models,
        profile({name: joules for name, (_, _, joules, _) in MODELS.items()}, seconds),
        floor_of(model.card for model in models),
        "Synthetic figures.",
    )


def add_version(folder, **changes):
    return Store(folder).add(draft(**changes), "<p>Synthetic</p>")


def request(values=VALUES, task=TASK, version="", explain=False, **constraints):
    """For one specimen, S1."""
    specimens = [specimen("S1", values)]
    wanted = pb.Constraints(**constraints)
    return predict_request(task, specimens, wanted, version=version, explain=explain)
