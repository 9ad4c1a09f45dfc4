"""Imputes, scales and one-hot encodes features, with identical results in NumPy and in ONNX."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats32, Integers, Matrix
from labwatt.training.export.graph import ML_DOMAIN, FeatureGraph, float32

# Scaled values are clipped at this size, which is six standard deviations.
LIMIT = 3.0


@dataclass(frozen=True)
class Encoding:
    """Turns features into scaled values, then missing-value flags, then one flag per word."""

    # These columns are scaled: numbers, grades, and categories of two words.
    ordered: Integers
    medians: Floats32
    means: Floats32
    scales: Floats32
    # These columns had missing values in training, and each gets a flag for that.
    with_gaps: Integers
    # Each one-hot flag compares one of these columns with the word code at the same position.
    word_columns: Integers
    words: Floats32

    @classmethod
    def learn(cls, features: Matrix, category_sizes: tuple[int, ...]) -> "Encoding":
        """Learns the medians, scales and flags from the training rows."""
        sizes = np.array(category_sizes)
        ordered, categories = np.flatnonzero(sizes <= 2), np.flatnonzero(sizes > 2)
        summaries = float32([_summary(features[:, column]) for column in ordered]).reshape(-1, 3)
        return cls(
            ordered,
            medians=summaries[:, 0],
            means=summaries[:, 1],
            scales=summaries[:, 2],
            with_gaps=np.flatnonzero(np.isnan(features).any(axis=0)),
            word_columns=np.repeat(categories, sizes[categories]),
            words=float32([word for column in categories for word in range(sizes[column])]),
        )

    @property
    def fields(self) -> Integers:
        """For each encoded column, the field that it comes from."""
        return np.concatenate([self.ordered, self.with_gaps, self.word_columns])

    def __call__(self, features: Matrix) -> Floats32:
        values = features[:, self.ordered]
        with np.errstate(over="ignore"):
            scaled = (np.where(np.isnan(values), self.medians, values) - self.means) * self.scales
        gaps = np.isnan(features[:, self.with_gaps])
        words = features[:, self.word_columns] == self.words
        return np.hstack([scaled.clip(-LIMIT, LIMIT), gaps, words], dtype=np.float32)

    def write(self, graph: FeatureGraph) -> str:
        """Adds the nodes that encode the graph's features, and returns the name of their output."""
        parts = [self._write_scaled(graph)] if len(self.ordered) else []
        if len(self.with_gaps):
            parts.append(graph.to_float(graph.add("IsNaN", graph.columns(self.with_gaps))))
        if len(self.words):
            matches = graph.add("Equal", graph.columns(self.word_columns), self.words)
            parts.append(graph.to_float(matches))
        return parts[0] if len(parts) == 1 else graph.add("Concat", *parts, axis=1)

    def _write_scaled(self, graph: FeatureGraph) -> str:
        filled = graph.add(
            "Imputer",
            graph.columns(self.ordered),
            domain=ML_DOMAIN,
            imputed_value_floats=self.medians.tolist(),
            replaced_value_float=float("nan"),
        )
        scaled = graph.add("Mul", graph.add("Sub", filled, self.means), self.scales)
        return graph.add("Clip", scaled, float32(-LIMIT), float32(LIMIT))


def _summary(column: Floats32) -> tuple[float, float, float]:
    """Returns a column's median, mean and scale.

    The scale brings two standard deviations to 1, or a binary column's two values to 1 apart.
    """
    values = column[~np.isnan(column)].astype(float)
    if not len(values):
        return 0.0, 0.0, 0.0
    low, high = values.min(), values.max()
    spread = high - low if ((values == low) | (values == high)).all() else 2 * values.std()
    return float(np.median(values)), values.mean(), 1 / spread if spread > 1e-30 else 0.0
