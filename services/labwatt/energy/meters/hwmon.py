"""Power and energy sensors on the board, through Linux hwmon."""

import re
from pathlib import Path

from labwatt.energy.meters.meter import Energy, MeterError, Power, Readings

_INPUT = re.compile(r"((?:energy|power|curr)\d+)_input")


class Hwmon:
    """Named as `NAME` or `NAME/CHANNEL`. One channel is counted, since rails often overlap."""

    source = "hwmon"
    window_seconds = 2.0

    def __init__(self, root: Path, place: str) -> None:
        self.device = f"hwmon:{place}"
        self._root = root
        self._name, _, self._channel = place.partition("/")
        self._channels: dict[str, Path] = {}

    def read(self) -> Readings:
        try:
            self._channels = self._channels or self._find_channels()
            counted = self._counted_channel()
            return {name: _read(path, name == counted) for name, path in self._channels.items()}
        except (OSError, ValueError) as error:
            raise MeterError(
                f"{self.device} cannot be read ({error}): check the sensor and its permissions."
            ) from None

    def close(self) -> None:
        self._channels = {}

    def _find_channels(self) -> dict[str, Path]:
        names = {path.parent: path.read_text().strip() for path in self._root.glob("*/name")}
        folders = [folder for folder, name in names.items() if self._name in (name, folder.name)]
        if len(folders) != 1:
            present = ", ".join(f"{name} ({folder.name})" for folder, name in sorted(names.items()))
            raise MeterError(
                f"{self._root} has {len(folders)} sensors called {self._name}: "
                f"name one by its name or folder (present: {present or 'none'})."
            )
        inputs = {
            match[1]: path
            for path in sorted(folders[0].iterdir())
            if (match := _INPUT.fullmatch(path.name))
        }
        # A sensor may show one rail in several ways. A counter is the most exact.
        for kind in ("energy", "power", "curr"):
            if channels := {name: path for name, path in inputs.items() if name.startswith(kind)}:
                return channels
        raise MeterError(f"{self.device} measures no power or energy: name a sensor that does.")

    def _counted_channel(self) -> str:
        if self._channel in self._channels:
            return self._channel
        if not self._channel and len(self._channels) == 1:
            return next(iter(self._channels))
        raise MeterError(
            f"{self._name} has the channels {', '.join(self._channels)}: name the one that feeds "
            f"the computer, as in --meter hwmon:{self._name}/{next(iter(self._channels))}."
        )


def _read(path: Path, counted: bool) -> Power | Energy:
    value = int(path.read_bytes())
    if path.name.startswith("energy"):
        return Energy(value / 1e6, counted=counted)
    if path.name.startswith("power"):
        return Power(value / 1e6, counted)
    millivolts = int(path.with_name(path.name.replace("curr", "in")).read_bytes())
    return Power(millivolts * value / 1e6, counted)
