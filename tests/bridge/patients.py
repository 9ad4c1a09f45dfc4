"""The hand-built task with an age and a sex as well, which the bridge fills from PID."""

import math

from labwatt.lab.schema import Field
from tests.support.bundles import FIELDS, add_version

RULE = 'age = "age"\nsex = "sex"'
_FIELDS = (
    *FIELDS,
    Field(name="age", kind="number", unit="years"),
    Field(name="sex", kind="category", words=("F", "M")),
)


def add_version_with_age_and_sex(store):
    add_version(store, fields=_FIELDS, shift=-5)


def shown_probability(wbc=12, age=45, male=False):
    """What the default model answers at pH 6 with nitrite, as OBX-5 shows it."""
    score = 0.1 * wbc + 0.2 * 6 + 1.5 + 0.1 * age + 0.2 * male - 3.1 - 5
    return f"{1 / (1 + math.exp(-score)):.4f}"
