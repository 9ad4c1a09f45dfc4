"""k nearest neighbours."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats, Floats32, Matrix
from labwatt.training.export.graph import FeatureGraph, float32, int64
from labwatt.training.export.trees import VOTE_FLOOR, vote_scores
from labwatt.training.table.encoding import Encoding
from labwatt.training.table.family import Family, LabelledRows, Settings, grid

MOST_ROWS = 20_000
# Coordinates are rounded to whole numbers of these steps. Distances are then exact in float32, so
# rounding cannot change which rows are nearest, and a tie always goes to the earlier row.
_STEPS_PER_UNIT = np.float32(32)


@dataclass(frozen=True)
class Neighbours:
    """A vote of the nearest training rows, as a `Fitted` model. It contains those rows."""

    encoding: Encoding
    points: Floats32
    # Each point's class, one-hot encoded.
    votes: Floats32
    count: int

    def scores(self, features: Matrix) -> Floats:
        closeness = _coordinates(self.encoding, features) @ (2 * self.points.T) - self._squares
        earliness = -np.arange(len(self.points)) / len(self.points)
        nearest = np.argpartition(closeness + earliness, -self.count, axis=1)[:, -self.count :]
        return vote_scores(self.votes[nearest].mean(axis=1))

    def write(self, graph: FeatureGraph) -> str:
        scaled = graph.add("Mul", self.encoding.write(graph), float32(_STEPS_PER_UNIT))
        closeness = graph.affine(graph.add("Round", scaled), 2 * self.points.T, -self._squares)
        _, nearest = graph.add_with_outputs(2, "TopK", closeness, int64([self.count]), sorted=0)
        votes = graph.add("Gather", self.votes, nearest)
        shares = graph.add("ReduceMean", votes, int64([1]), keepdims=0)
        logs = graph.log(graph.add("Add", shares, float32(VOTE_FLOOR)))
        return graph.affine(logs, [[-1], [1]], [0]) if self.votes.shape[1] == 2 else logs

    @property
    def _squares(self) -> Floats32:
        return float32(np.square(self.points).sum(axis=1))


def _coordinates(encoding: Encoding, features: Matrix) -> Floats32:
    return float32(np.rint(encoding(features) * _STEPS_PER_UNIT))


class NeighboursFamily(Family):
    """k nearest neighbours, tuned for k."""

    name = "knn"
    description = "k nearest neighbours"
    holds_training_rows = True

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        counts = [15] if quick else [101, 51, 25, 11, 5]
        return grid(neighbours=[count for count in counts if count < len(rows) / 2] or [1])

    def fit(self, rows: LabelledRows, settings: Settings) -> Neighbours:
        # Without shuffling, every tie in a file that is sorted by class would go to one class.
        shuffled = rows.take(np.random.default_rng(0).permutation(len(rows)))
        points = _coordinates(rows.encoding, shuffled.features)
        votes = np.eye(rows.classes, dtype=np.float32)[shuffled.labels]
        return Neighbours(rows.encoding, points, votes, settings["neighbours"])

    def too_slow(self, rows: LabelledRows) -> str | None:
        if len(rows) <= MOST_ROWS:
            return None
        return f"it compares every pair of rows, which is too slow for more than {MOST_ROWS:,}"


FAMILIES = [NeighboursFamily()]
