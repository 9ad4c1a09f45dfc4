"""The hand-built task with an age and a sex as well, which the bridge fills from PID."""

import math

from labwatt.lab.schema import Field
from tests.support.bundles import FIELDS, add_version

RULE = 'age = "age"\nsex = "sex"\nstatus = "F"'


def add_version_with_age_and_sex(store, task="uti", age_unit="years"):
    age = Field(name="age", kind="number", unit=age_unit)
    sex = Field(name="sex", kind="category", words=("F", "M"))
    add_version(store, task=task, fields=(*FIELDS, age, sex), shift=-5)


def shown_probability(wbc=12, age=45, male=False):
    """What the default model answers at pH 6 with nitrite, as OBX-5 shows it."""
    score = 0.1 * wbc + 0.2 * 6 + 1.5 + 0.1 * age + 0.2 * male - 3.1 - 5
    return f"{1 / (1 + math.exp(-score)):.4f}"
