import numpy as np
import pytest

from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export
from labwatt.training.table.family import LabelledRows, all_families


def test_a_wide_table_with_many_support_vectors_exports_exactly():
    random = np.random.default_rng(0)
    peaks = (random.random((1500, 250)) < 0.2).astype(np.float32)
    labels = (peaks[:, :20].sum(axis=1) + random.normal(0, 2, 1500) > 4).astype(int)
    fitted = all_families()["svm"].fit(
        LabelledRows(peaks, labels, 2, (0,) * 250), {"c": 10.0, "sharpness": 0.25}
    )
    calibration = Calibration(2.0, np.zeros(1))
    _, probabilities = export(fitted, calibration, peaks, peaks)
    assert probabilities == pytest.approx(calibration.probabilities(fitted.scores(peaks)), abs=1e-6)
