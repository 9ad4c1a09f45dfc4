"""Finds a meter's driver by its name. The serial drivers are imported only when used."""

from labwatt.energy.meters.hwmon import Hwmon
from labwatt.energy.meters.meter import Meter, MeterError, ZoneReadings
from labwatt.energy.meters.rapl import Rapl
from labwatt.energy.settings import EnergySettings


def meter_named(kind: str, place: str, settings: EnergySettings) -> Meter:
    """Returns the driver for one entry of `--meter`. `place` is its port or its sensor's name."""
    match kind:
        case "none":
            return _NoMeter()
        case "rapl":
            return Rapl(settings.powercap_root)
        case "hwmon":
            return Hwmon(settings.hwmon_root, place)
        case "tc66c":
            from labwatt.energy.meters.tc66c import Tc66c

            return Tc66c(kind, place)
        case _:
            from labwatt.energy.meters.um import Um

            return Um(kind, place)


class _NoMeter:
    source = device = "none"
    window_seconds = 1.0

    def read(self) -> ZoneReadings:
        raise MeterError("Meters are off: to measure energy, leave out --meter none.")

    def close(self) -> None:
        pass
