"""Compares two detectors on the same fields, by resampling those fields for both at once."""

import numpy as np

from labwatt.evaluation.detection import MatchedDetections
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.paired import PairedChange


def compare_detections(
    old: MatchedDetections, old_threshold: float, new: MatchedDetections, new_threshold: float
) -> dict[str, PairedChange]:
    """Returns the changes in average precision, sensitivity and false positives per field."""
    before, after = old.resampled_figures(old_threshold), new.resampled_figures(new_threshold)
    hits, detections, _ = new.counts_by_field(new_threshold) - old.counts_by_field(old_threshold)
    changed_fields: dict[str, int] = {
        "average_precision": len(hits),
        "sensitivity": int(np.count_nonzero(hits)),
        "false_positives_per_field": int(np.count_nonzero(detections - hits)),
    }
    changes = {}
    for name, fields in changed_fields.items():
        differences = after[name] - before[name]
        value, resampled = float(differences[0]), differences[1:]
        # A resample that drew no field with an object has no figure.
        resampled = resampled[~np.isnan(resampled)]
        low, high = np.quantile(resampled, [0.025, 0.975])
        against = min((resampled <= 0).sum(), (resampled >= 0).sum())
        # Resampling makes a few fields that all moved one way look certain, so the test never
        # claims more than a sign test of those fields could.
        tail = max((against + 1) / (len(resampled) + 1), 0.5**fields)
        change = Figure(value=value, low=min(low, value), high=max(high, value))
        p_value = min(1.0, 2 * float(tail))
        changes[name] = PairedChange(float(before[name][0]), float(after[name][0]), change, p_value)
    return changes
