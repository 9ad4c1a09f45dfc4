"""What calamine does not tell of a sheet: number formats, and formulas that were never calculated.

A program that writes a formula seldom calculates it. It stores no result, or a zero in its place,
and leaves the work to Excel.
"""

from dataclasses import dataclass, field

from labwatt.core.errors import InputError

# A row and a column, counted from 0.
Place = tuple[int, int]


@dataclass
class CellDetails:
    """The cells of one sheet whose stored value is not all that Excel would show."""

    # The unit that each number's format shows. With "%", it is also shown 100 times as large.
    units: dict[Place, str] = field(default_factory=dict)
    uncalculated: list[Place] = field(default_factory=list)


def unreadable_formats(name: str) -> InputError:
    """Returns the error for a workbook whose details cannot be read."""
    return InputError(
        f"The number formats in {name} cannot be read, so 42% could be taken for 0.42: "
        "save it again, as xlsx or CSV."
    )
