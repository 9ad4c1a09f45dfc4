"""Finds out whether the outcome goes with the day or the plate on which an isolate was measured.

Spectra carry the marks of their day's matrix, laser and calibration. A model can learn those in
place of the biology, and no split of the same isolates will show it.
"""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.files.spectra.acquisition import Origin

_SHUFFLES = 999
_SIGNIFICANCE = 0.01
# The batch must explain this share of what chance leaves unexplained, for the link to matter.
_LEAST_STRENGTH = 0.2


def batch_warnings(origins: Sequence[Origin], labels: Integers, groups: Integers) -> list[str]:
    """Returns a sentence for the day, and one for the plate, if the outcome goes with it."""
    # One patient's isolates share both an outcome and a day, so each group counts once.
    rows = np.unique(groups, return_index=True)[1]
    batches_by_name = {
        "day": [str(origins[row].day or "") for row in rows],
        "plate": [origins[row].plate for row in rows],
    }
    warnings = []
    for name, batches in batches_by_name.items():
        is_known = np.array(batches) != ""
        numbers = np.unique(np.array(batches)[is_known], return_inverse=True)[1]
        known_labels = labels[rows][is_known]
        if len(np.unique(known_labels)) < 2:
            continue
        found, random = _foretold(numbers, known_labels), np.random.default_rng(0)
        by_chance = np.array(
            [_foretold(numbers, random.permutation(known_labels)) for _ in range(_SHUFFLES)]
        )
        p_value = (1 + np.sum(by_chance >= found)) / (1 + _SHUFFLES)
        chance = by_chance.mean()
        if p_value <= _SIGNIFICANCE and found - chance >= _LEAST_STRENGTH * (1 - chance):
            warnings.append(
                f"The outcome goes with the {name} of measurement: the {name} alone tells "
                f"{found:.0%} of each class, where chance would tell {chance:.0%}. The models may "
                f"have learned the {name}, so these figures may be far too good. Measure every "
                f"class on the same {name}s, and train again."
            )
    return warnings


def _foretold(batches: Integers, labels: Integers) -> float:
    """Returns the balanced accuracy of guessing each isolate's class from its batch."""
    counts = np.zeros((batches.max() + 1, labels.max() + 1))
    np.add.at(counts, (batches, labels), 1)
    counts = counts[:, counts.any(axis=0)]
    return float((counts / counts.sum(axis=0)).max(axis=1).sum() / counts.shape[1])
