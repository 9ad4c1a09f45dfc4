"""Power and energy sensors on the board, through Linux hwmon.

The files and their units are those of the kernel's Documentation/hwmon/sysfs-interface.rst.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from labwatt.energy.meters.meter import Energy, MeterError, Power, ZoneReadings

_VALUE_FILE = re.compile(r"((energy|power|curr)\d+)_(input|average)")
# A sensor may show one rail in several ways. The most exact comes first.
_KINDS = ("energy", "power", "curr")
_LEAST_WINDOW_SECONDS = 2.0
# A sensor that is slower than this cannot show what a change in load costs.
_MAX_INTERVAL_SECONDS = 10.0


@dataclass(frozen=True)
class _Channel:
    name: str
    kind: str
    file: Path
    # A current also needs the voltage of the same rail.
    voltage_file: Path | None = None

    def read(self, counted: bool) -> Power | Energy:
        value = int(self.file.read_bytes())
        if self.voltage_file:
            millivolts = int(self.voltage_file.read_bytes())
            return Power(millivolts * value / 1e6, counted)
        if self.kind == "energy":
            return Energy(value / 1e6, counted=counted)
        return Power(value / 1e6, counted)

    def is_enabled(self) -> bool:
        files = [self.file, self.voltage_file] if self.voltage_file else [self.file]
        return all(_attribute(file, "enable") != "0" for file in files)

    def interval_seconds(self) -> float:
        """Returns the time for which a reading stands, or over which it is averaged."""
        milliseconds = [_text(self.file.with_name("update_interval"))]
        if self.file.name.endswith("_average"):
            milliseconds.append(_attribute(self.file, "average_interval"))
        return max(int(text or 0) for text in milliseconds) / 1000


class Hwmon:
    """A sensor named as `NAME` or `NAME/CHANNEL`. Rails overlap, so one channel is counted."""

    source = "hwmon"

    def __init__(self, root: Path, place: str) -> None:
        self.device = f"hwmon:{place}"
        self.window_seconds = _LEAST_WINDOW_SECONDS
        self._root = root
        self._name, _, self._channel_name = place.partition("/")
        self._counted: _Channel | None = None
        self._others: list[_Channel] = []

    def read(self) -> ZoneReadings:
        """Returns the counted channel's reading, and those of the others that can be read."""
        try:
            counted = self._counted or self._open()
            if not counted.is_enabled():
                raise MeterError(
                    f"The channel {counted.name} of {self._name} is disabled: "
                    "write 1 to its _enable file, or name another."
                )
            readings = {counted.name: counted.read(counted=True)}
        except (OSError, ValueError) as error:
            raise MeterError(
                f"{self.device} cannot be read ({error}): check the sensor and its permissions."
            ) from None
        for channel in self._others:
            try:
                if channel.is_enabled():
                    readings[channel.name] = channel.read(counted=False)
            except (OSError, ValueError):
                continue  # It is only exported, so it must not take the meter down.
        return readings

    def close(self) -> None:
        """Forgets the sensor's files, so that the next read finds them again."""
        self._counted = None

    def _open(self) -> _Channel:
        channels = _channels_in(self._find_folder())
        counted = self._choose(channels)
        interval_seconds = counted.interval_seconds()
        if interval_seconds > _MAX_INTERVAL_SECONDS:
            raise MeterError(
                f"{self.device} takes {interval_seconds:g} s to follow the load: set its "
                f"update_interval or {counted.name}_average_interval to 1000."
            )
        self.window_seconds = max(_LEAST_WINDOW_SECONDS, interval_seconds)
        self._others = [each for each in channels if each.kind == counted.kind and each != counted]
        self._counted = counted
        return counted

    def _find_folder(self) -> Path:
        names, found = {}, []
        for sensor in sorted(self._root.glob("*")):
            # Older drivers, such as the ACPI power meter's, keep their files with the device.
            folder = sensor if (sensor / "name").exists() else sensor / "device"
            if name := _text(folder / "name"):
                names[sensor.name] = name
                if self._name in (name, sensor.name):
                    found.append(folder)
        if len(found) != 1:
            present = ", ".join(f"{name} ({sensor})" for sensor, name in names.items())
            raise MeterError(
                f"{self._root} has {len(found)} sensors called {self._name}: "
                f"name one by its name or folder (present: {present or 'none'})."
            )
        return found[0]

    def _choose(self, channels: list[_Channel]) -> _Channel:
        if not channels:
            raise MeterError(f"{self.device} measures no power or energy: name a sensor that does.")
        for channel in channels:
            if channel.name == self._channel_name:
                return channel
        enabled = [channel for channel in channels if channel.is_enabled()] or channels
        choices = [channel for channel in enabled if channel.kind == enabled[0].kind]
        if len(choices) == 1 and not self._channel_name:
            return choices[0]
        raise MeterError(
            f"{self._name} measures power on {', '.join(each.name for each in choices)}: name the "
            f"one that feeds the computer, as in --meter hwmon:{self._name}/{choices[0].name}."
        )


def _channels_in(folder: Path) -> list[_Channel]:
    """Returns the channels that give power or energy, the most exact kind first."""
    channels = {}
    # In this order a channel's present value, `_input`, replaces its `_average`.
    for file in sorted(folder.iterdir()):
        if match := _VALUE_FILE.fullmatch(file.name):
            name, kind = match[1], match[2]
            if kind != "curr":
                channels[name] = _Channel(name, kind, file)
            elif voltage_file := _voltage_of(file):
                channels[name] = _Channel(name, kind, file, voltage_file)
    return sorted(channels.values(), key=lambda channel: _KINDS.index(channel.kind))


def _voltage_of(current_file: Path) -> Path | None:
    """Returns the voltage file of a current's rail. Their numbers do not always match."""
    folder = current_file.parent
    number = current_file.name.removeprefix("curr").partition("_")[0]
    if _text(folder / "name") == "ina3221" and number == "4":
        return None  # It is the sum of the three rails, and in4 is the first one's shunt voltage.
    voltages = sorted(folder.glob("in[0-9]*_input"))
    # PMBus labels its channels: iout1 goes with vout1, and iin with vin.
    if rail := re.fullmatch(r"i(in|out\d*)", _attribute(current_file, "label")):
        return next((file for file in voltages if _attribute(file, "label") == f"v{rail[1]}"), None)
    if len(voltages) == len(list(folder.glob("curr[0-9]*_input"))) == 1:
        return voltages[0]
    same_number = folder / f"in{number}_input"
    return same_number if same_number in voltages else None


def _attribute(value_file: Path, attribute: str) -> str:
    """Returns the text of another file of a channel, such as `in1_enable` for `in1_input`."""
    return _text(value_file.with_name(f"{value_file.name.partition('_')[0]}_{attribute}"))


def _text(path: Path) -> str:
    """Returns a file's text, or an empty string if this driver does not have the file."""
    return path.read_text().strip() if path.exists() else ""
