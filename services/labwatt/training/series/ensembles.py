"""Combines several models into one, whose log-odds are the mean of theirs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats, Matrix
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.fitted import Additive, Fitted


@dataclass(frozen=True)
class Mean:
    """The mean of some models, as a `Fitted` model."""

    members: Sequence[Fitted]

    def scores(self, features: Matrix) -> Floats:
        return np.asarray(np.mean([member.scores(features) for member in self.members], axis=0))

    def write(self, graph: FeatureGraph) -> str:
        return graph.add("Mean", *(member.write(graph) for member in self.members))


@dataclass(frozen=True)
class AdditiveMean(Mean):
    """The mean of additive models, which is itself `Additive`."""

    members: Sequence[Additive]

    @property
    def baseline(self) -> Floats:
        return np.asarray(np.mean([member.baseline for member in self.members], axis=0))

    def write_contributions(self, graph: FeatureGraph) -> str:
        return graph.add("Mean", *(member.write_contributions(graph) for member in self.members))


def mean_of(members: Sequence[Fitted]) -> Fitted:
    """Returns the mean of the models, which can explain itself if all of them can."""
    additive = [member for member in members if isinstance(member, Additive)]
    return AdditiveMean(additive) if len(additive) == len(members) else Mean(members)
