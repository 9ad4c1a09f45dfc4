"""Exports a calibrated model, and checks that the graph gives what the trained model gave."""

from dataclasses import dataclass

import numpy as np

from labwatt.backends.onnx_runtime import BATCH_TOLERANCE, CHECK_TOLERANCE, Graph
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Model
from labwatt.core.arrays import Floats, Floats32, Matrix
from labwatt.core.errors import ModelError
from labwatt.training.calibration import Calibration
from labwatt.training.export.graph import FeatureGraph, float32
from labwatt.training.fitted import Additive, Calibrated, Fitted

# A bundle keeps this many synthetic rows for each model. They are also the batch for profiling.
CHECK_ROWS = 256
_ROWS_WITH_GAPS = 16
_ROWS_TRIED_ALONE = 64
_ROWS_PER_RUN = 1024


@dataclass(frozen=True)
class Exported:
    """A model's graph, with synthetic rows and their answers for a backend to check it by."""

    graph: bytes
    # A second graph that also gives each field's contribution, if the model is additive.
    explainer: bytes | None
    check_rows: Matrix
    check_probabilities: Floats

    def model(self, card: ModelCard) -> Model:
        """Returns the model in the form that a bundle stores."""
        return Model(
            card.model_copy(update={"explainable": self.explainer is not None}),
            self.graph,
            {"features": self.check_rows},
            {"probabilities": self.check_probabilities},
            self.explainer,
        )


def export(
    fitted: Fitted,
    calibration: Calibration,
    features: Matrix,
    held_out: Matrix,
) -> tuple[Exported, Floats]:
    """Exports a model trained on `features`, and returns its graph's probabilities for `held_out`.

    Raises `ModelError` if the graph differs from the model, or from itself in another batch.
    """
    fields = features.shape[1]
    if isinstance(fitted, Calibrated):
        content = fitted.graph()
    else:
        content = _write(fitted, calibration, FeatureGraph(fields), explaining=False)
    graph, check_rows = Graph(content), synthetic_rows(features)
    trial = np.vstack([check_rows, features[:: len(features) // CHECK_ROWS + 1]])
    batched = probabilities_of(graph, trial)
    expected = calibration.probabilities(fitted.scores(trial))
    _require_close(batched, expected, CHECK_TOLERANCE, "from the trained model")
    alone = probabilities_of(graph, trial[:_ROWS_TRIED_ALONE], rows_per_run=1)
    _require_close(alone, batched[: len(alone)], BATCH_TOLERANCE, "alone and in a batch")

    explainer = None
    if isinstance(fitted, Additive):
        explainer = _write(fitted, calibration, FeatureGraph(fields), explaining=True)
        parts = Graph(explainer)({"features": trial})
        sums = parts["baseline"] + parts["contributions"].sum(axis=2)
        explained = Calibration(1.0, np.zeros(sums.shape[1])).probabilities(sums)
        _require_close(explained, batched, CHECK_TOLERANCE, "from its explanation")
    exported = Exported(content, explainer, check_rows, batched[:CHECK_ROWS])
    return exported, probabilities_of(graph, held_out) if len(held_out) else batched[:0]


def synthetic_rows(features: Matrix) -> Floats32:
    """Returns rows that resemble the training rows but belong to no patient.

    Each cell is drawn independently from its column's central quantiles.
    """
    random = np.random.default_rng(0)
    rows = np.full((CHECK_ROWS, features.shape[1]), np.nan, np.float32)
    for column, values in enumerate(features.T):
        gaps = np.isnan(values)
        if not gaps.all():
            levels = np.quantile(values[~gaps], np.linspace(0.025, 0.975, 20), method="nearest")
            rows[:, column] = random.choice(levels, CHECK_ROWS)
            rows[random.random(CHECK_ROWS) < gaps.mean(), column] = np.nan
    # Some rows get further gaps, so that every model is checked on missing values.
    rows[:_ROWS_WITH_GAPS][random.random((_ROWS_WITH_GAPS, rows.shape[1])) < 0.3] = np.nan
    return rows


def _write(
    fitted: Fitted, calibration: Calibration, graph: FeatureGraph, *, explaining: bool
) -> bytes:
    scores = len(calibration.intercepts)
    probabilities = calibration.write(graph, fitted.write(graph))
    outputs: dict[str, tuple[str, list[int | str]]] = {
        "probabilities": (probabilities, ["rows", max(2, scores)])
    }
    if explaining and isinstance(fitted, Additive):
        parts = graph.add("Mul", fitted.write_contributions(graph), float32(calibration.slope))
        baseline = float32(calibration.slope * fitted.baseline + calibration.intercepts)
        outputs["contributions"] = parts, ["rows", scores, graph.fields]
        outputs["baseline"] = graph.add("Identity", baseline), [scores]
    return graph.finish(**outputs)


def probabilities_of(graph: Graph, features: Matrix, rows_per_run: int = _ROWS_PER_RUN) -> Floats:
    """Runs a table model's graph on any number of rows, some at a time."""
    batches = np.split(features, range(rows_per_run, len(features), rows_per_run))
    return np.vstack([graph({"features": batch})["probabilities"] for batch in batches])


def _require_close(found: Floats, expected: Floats, tolerance: float, how: str) -> None:
    error = np.abs(found - expected).max()
    if not error <= tolerance:
        raise ModelError(f"its exported graph differs {how}, by {error:.1g} in probability")
