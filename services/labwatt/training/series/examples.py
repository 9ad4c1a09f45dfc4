"""Training rows: each stay's history, cut at several times."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Integers
from labwatt.series.features import FeatureMaker
from labwatt.series.history import History

# One falls at random in each quarter of a history, and one at its end.
CUTS = 5


@dataclass(frozen=True)
class Examples:
    """A stay's cuts are kept together, so that no split puts a patient on both sides."""

    # [stays, CUTS, features]
    cuts: NDArray[np.float32]
    outcomes: Integers
    # By feature: the bucket that it describes, from 0 for the newest, or -1.
    buckets: Integers

    @classmethod
    def cut(
        cls, histories: Iterable[History], outcomes: Integers, maker: FeatureMaker
    ) -> "Examples":
        random = np.random.default_rng(0)
        cuts = np.empty((len(outcomes), CUTS, len(maker.features)), np.float32)
        for stay, history in enumerate(histories):
            shares = (np.arange(CUTS - 1) + random.random(CUTS - 1)) / (CUTS - 1)
            rows = (shares * history.last_hour).astype(int)
            cuts[stay] = maker.hourly(history)[[*rows, -1]]
        buckets = [-1 if each.bucket is None else each.bucket for each in maker.features]
        return cls(cuts, outcomes, np.array(buckets))

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def features(self) -> NDArray[np.float32]:
        return self.cuts.reshape(-1, self.cuts.shape[2])

    @property
    def labels(self) -> Integers:
        return np.repeat(self.outcomes, CUTS)

    def take(self, stays: Integers | Flags) -> "Examples":
        return replace(self, cuts=self.cuts[stays], outcomes=self.outcomes[stays])

    def showing(self, features: Flags) -> "Examples":
        """The other features are blanked, so that every model still reads the same columns."""
        return replace(self, cuts=np.where(features, self.cuts, np.float32("nan")))
