"""The interface that every meter's driver implements."""

from dataclasses import dataclass
from typing import Protocol

from labwatt.core.errors import LabwattError


class MeterError(LabwattError):
    """A meter cannot be read just now."""


@dataclass(frozen=True, slots=True)
class Power:
    """A zone's power at this moment."""

    watts: float
    # A zone that overlaps the counted ones is not counted.
    counted: bool = True


@dataclass(frozen=True, slots=True)
class Energy:
    """A zone's counter, which starts again from zero at `range_joules` if it has a range."""

    joules: float
    range_joules: float | None = None
    counted: bool = True


ZoneReadings = dict[str, Power | Energy]


class Meter(Protocol):
    """A driver, used from one thread. It opens its device on the first read after a `close`."""

    # The kind of meter, as receipts name it: rapl, usb or hwmon.
    source: str
    # The device, as the user named it.
    device: str
    # The shortest time over which its readings follow the load.
    window_seconds: float

    def read(self) -> ZoneReadings:
        """Returns each zone's reading, or raises `MeterError`. It may block for about a second."""

    def close(self) -> None:
        """Releases the device."""
