"""The processor's own energy counters, through Linux powercap."""

import re
from dataclasses import dataclass
from pathlib import Path

from labwatt.energy.meters.meter import Energy, MeterError, ZoneReadings

# This leaves out intel-rapl-mmio, which repeats the first package.
_FOLDER = re.compile(r"(intel-rapl:[0-9a-f]+)(:[0-9a-f]+)?")
# Two reads of one counter, a moment apart, differ by less than this.
_MIRROR_JOULES = 2.0


@dataclass(frozen=True)
class _Zone:
    name: str
    counter: Path
    range_joules: float
    counted: bool


class Rapl:
    """Reads every RAPL zone, and counts the packages and their memory."""

    source = device = "rapl"
    window_seconds = 1.0

    def __init__(self, root: Path) -> None:
        self._root = root
        self._zones: list[_Zone] = []

    def read(self) -> ZoneReadings:
        """Returns each zone's counter, or raises `MeterError` with the way to get access to it."""
        try:
            self._zones = self._zones or self._find_zones()
            return {
                zone.name: Energy(_joules(zone.counter), zone.range_joules, zone.counted)
                for zone in self._zones
            }
        except PermissionError as error:
            raise MeterError(
                f"This user may not read {error.filename}: run `labwatt meter` with that right "
                "and add --meter-address, or install labwatt's udev rules and join their group."
            ) from None
        except FileNotFoundError as error:
            raise MeterError(
                f"{error.filename} is missing, as containers mask it: mount /sys/class/powercap "
                "and /sys/devices/virtual/powercap under one prefix and set --powercap-root."
            ) from None
        except (OSError, ValueError) as error:
            raise MeterError(
                f"A counter in {self._root} cannot be read ({error}): check the intel_rapl driver."
            ) from None

    def close(self) -> None:
        """Forgets the zones, so that the next read finds them again."""
        self._zones = []

    def _find_zones(self) -> list[_Zone]:
        folders = sorted(self._root.iterdir()) if self._root.is_dir() else []
        zones: list[_Zone] = []
        for folder in folders:
            if match := _FOLDER.fullmatch(folder.name):
                own_name = _name(folder)
                name = f"{_name(self._root / match[1])}/{own_name}" if match[2] else own_name
                counter = folder / "energy_uj"
                # Core and uncore lie inside a package, and psys covers everything.
                counted = own_name.startswith(("package", "dram"))
                counted = counted and not any(_mirrors(name, counter, zone) for zone in zones)
                zones.append(_Zone(name, counter, _joules(folder / "max_energy_range_uj"), counted))
        if not any(zone.counted for zone in zones):
            raise MeterError(
                f"{self._root} has no RAPL package, as in any virtual machine: "
                "to measure energy, run on bare metal or name a meter with --meter."
            )
        return zones


def _mirrors(name: str, counter: Path, other: _Zone) -> bool:
    """Returns whether two zones show one counter, as the dies of some AMD packages do."""
    without_die = (re.sub(r"-die-\d+", "", each) for each in (name, other.name))
    same_part = len(set(without_die)) == 1
    return same_part and abs(_joules(counter) - _joules(other.counter)) < _MIRROR_JOULES


def _name(folder: Path) -> str:
    return (folder / "name").read_text().strip()


def _joules(path: Path) -> float:
    return int(path.read_bytes()) / 1e6
