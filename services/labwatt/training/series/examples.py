"""Makes training rows by cutting each stay's history short at several times."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from labwatt.core.arrays import Flags, Floats32, Integers
from labwatt.series.features import FeatureMaker
from labwatt.series.history import History

# One cut falls at random in each quarter of a history, and one at its end.
CUTS = 5


@dataclass(frozen=True)
class Examples:
    """The features of every stay at each of its cuts.

    A stay's cuts are kept together, so that no split puts a stay on both sides.
    """

    # This is shaped [stays, CUTS, features].
    cuts: Floats32
    outcomes: Integers
    # For each feature, the time bucket that it describes: 0 is the newest, and -1 means none.
    buckets: Integers

    @classmethod
    def cut(
        cls, histories: Iterable[History], outcomes: Integers, maker: FeatureMaker
    ) -> "Examples":
        """Chooses the cuts of each history, and computes the features known at each."""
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
    def features(self) -> Floats32:
        """A row for each cut of each stay."""
        return self.cuts.reshape(-1, self.cuts.shape[2])

    @property
    def labels(self) -> Integers:
        """The outcome that goes with each row of `features`."""
        return np.repeat(self.outcomes, CUTS)

    def take(self, stays: Integers | Flags) -> "Examples":
        """Returns only the chosen stays."""
        return replace(self, cuts=self.cuts[stays], outcomes=self.outcomes[stays])

    def showing(self, features: Flags) -> "Examples":
        """Blanks all but the chosen features, so that every model still reads the same columns."""
        return replace(self, cuts=np.where(features, self.cuts, np.float32("nan")))
