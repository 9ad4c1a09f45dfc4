"""A synthetic clinic whose risk factors are known."""

import numpy as np

from labwatt.lab.schema import Field, Schema
from labwatt.training.calibration import Calibration
from labwatt.training.export.checked import export
from labwatt.training.table.family import LabelledRows, all_families

SCHEMA = Schema(
    fields=(
        Field(name="ALT", kind="number", unit="U/L"),
        Field(name="Potassium", kind="number", unit="mmol/L"),
        Field(name="Protein", kind="grade", words=("negative", "trace", "1+")),
        Field(name="Ward", kind="category", words=("north", "south", "east", "west", "new")),
        Field(name="Site", kind="category", words=("main", "other")),
    )
)


def clinic(classes=2, count=1200):
    """Potassium matters most, at both extremes; then the south ward; then ALT. Site is constant."""
    random = np.random.default_rng(0)
    alt, potassium = random.normal(size=(2, count))
    protein, ward = random.integers(3, size=count), random.integers(4, size=count)
    risk = 2 * potassium**2 + 2.5 * (ward == 1) + 0.7 * alt + random.logistic(size=count)
    labels = np.digitize(risk, np.quantile(risk, np.arange(1, classes) / classes))
    columns = [25 * np.exp(alt), 4.2 + 0.5 * potassium, protein, ward, np.zeros(count)]
    features = np.column_stack(columns).astype(np.float32)
    features[random.random(features.shape) < 0.05] = np.nan
    return LabelledRows(features, labels, classes, (0, 0, 0, 5, 2))


def trained(name, rows):
    """A family's quick model, and its export, which raises unless it matches that model."""
    family = all_families()[name]
    fitted = family.fit(rows, family.candidates(rows, quick=True)[0])
    unchanged = Calibration(1.0, np.zeros(1 if rows.classes == 2 else rows.classes))
    return fitted, export(fitted, unchanged, rows.features, rows.features[:0])[0]
