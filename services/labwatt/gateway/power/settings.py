"""The options of a power budget."""

import re

from pydantic import Field, field_validator

from labwatt.core.record import Record

_WATTS_PER_UNIT = {"kW": 1e3, "W": 1.0, "w": 1.0, "mW": 1e-3}


class PowerSettings(Record, title="Power budget"):
    """How much power a server may draw, and over what time that is averaged."""

    power_budget: str | None = Field(
        None,
        description="Hold the average power above idle within this, such as 5W, by delaying and "
        "then shedding batches and images. A single specimen never waits.",
    )
    power_window_seconds: float = Field(
        60, ge=1, le=86_400, description="The time over which that power is averaged."
    )

    @field_validator("power_budget")
    @classmethod
    def _is_a_power(cls, text: str | None) -> str | None:
        if text is not None:
            _parse_watts(text)
        return text

    @property
    def watts(self) -> float | None:
        """The budget, or None if there is none."""
        return None if self.power_budget is None else _parse_watts(self.power_budget)


def _parse_watts(text: str) -> float:
    match = re.fullmatch(r"(\d{0,9}\.?\d{1,9}) *(\w+)", text.strip())
    if not match or match[2] not in _WATTS_PER_UNIT or not float(match[1]):
        raise ValueError(f"{text!r} is not a power: write a number above 0 and W, mW or kW, as 5W")
    return float(match[1]) * _WATTS_PER_UNIT[match[2]]
