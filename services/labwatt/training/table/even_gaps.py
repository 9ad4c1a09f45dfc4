"""Keeps a model from reading a gap as a result.

If only the healthy go untested, a model learns that a blank means health, and then clears a sick
patient whose specimen was haemolysed. So it is fitted on rows in which every class has the gap
about equally often. Validation and the figures use the rows as they are.
"""

from dataclasses import replace

import numpy as np

from labwatt.evaluation.proportions import wilson
from labwatt.training.table.family import LabelledRows

# A field is evened out if two classes clearly lack it at rates that differ by more than this.
_LEAST_DIFFERENCE = 0.05


def with_even_gaps(rows: LabelledRows) -> LabelledRows:
    """Returns rows in which every class lacks each field about equally often.

    If that already holds, they are the same rows. Otherwise each row is copied twice, and values
    are blanked at random. A value is blanked in at most one copy, so the model loses none.
    """
    missing = np.isnan(rows.features)
    sizes = np.bincount(rows.labels)
    counts = np.array([missing[rows.labels == label].sum(axis=0) for label in range(len(sizes))])
    # This holds, for each class and field, the chance that a value is blanked.
    chances = np.zeros(counts.shape)
    for column in np.flatnonzero(missing.any(axis=0)):
        rates = list(map(wilson, counts[:, column].tolist(), sizes.tolist()))
        highest = max(rates, key=lambda rate: rate.low)
        if highest.low - min(rate.high for rate in rates) > _LEAST_DIFFERENCE:
            own = counts[:, column] / sizes
            chances[:, column] = (highest.value - own) / np.maximum(1 - own, 1e-9)
    # A class may always lack a field, and the others must not then lose all their values of it.
    chances = np.minimum(chances, 1 / 2)
    if not (chances > 0).any():
        return rows

    # All of a row's fields share one draw, since the tests of a panel go missing together.
    draws = np.random.default_rng(0).random((len(rows), 1)) / 2
    copies = [
        np.where(draw < chances[rows.labels], np.float32("nan"), rows.features)
        for draw in (draws, 1 - draws)
    ]
    return replace(rows, features=np.vstack(copies), labels=np.tile(rows.labels, 2))
