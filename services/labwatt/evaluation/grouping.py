"""A way to divide specimens into groups, such as by sex."""

from collections.abc import Sequence
from dataclasses import dataclass

from labwatt.core.arrays import Integers


@dataclass(frozen=True)
class Grouping:
    """The group to which one column assigns each specimen."""

    column: str
    # The groups' names, such as "female" or "65 to 79", in the order in which to show them.
    levels: Sequence[str]
    # For each specimen, an index into `levels`.
    level_of: Integers
