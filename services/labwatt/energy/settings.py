"""Which meter to read, and what to assume without one."""

from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from labwatt.core.addresses import split_address
from labwatt.core.record import Record

SERIAL_METERS = ("tc66c", "um24c", "um25c", "um34c")


class EnergySettings(Record, title="Energy"):
    """The energy options of every service and training command."""

    meter: str = Field(
        "rapl",
        description="The energy meter: rapl, none, hwmon:NAME, or a USB meter (tc66c, um24c, "
        "um25c, um34c) with its port, as in tc66c:/dev/ttyACM0. If you list several, as A,B, "
        "receipts come from the first.",
    )
    meter_address: str | None = Field(
        None,
        description="Ask this node's `labwatt meter`, at HOST:PORT, instead of reading a meter.",
    )
    meter_tls: Path | None = Field(
        None, description="Reach that process by TLS: a folder of ca.crt, tls.crt and tls.key."
    )
    idle_watts: float | None = Field(
        None, ge=0, description="The machine's power at rest; by default it is learned."
    )
    joules_per_cpu_second: float = Field(
        2.76, gt=0, description="The coefficient of the estimate that is used without a meter."
    )
    powercap_root: Path = Field(Path("/sys/class/powercap"), description="Where RAPL's zones are.")
    hwmon_root: Path = Field(Path("/sys/class/hwmon"), description="Where hwmon's sensors are.")
    proc_stat: Path = Field(Path("/proc/stat"), description="The whole machine's CPU times.")

    @field_validator("meter")
    @classmethod
    def _names_meters(cls, text: str) -> str:
        meters = _split(text)
        for kind, place in meters:
            needs_place = kind in ("hwmon", *SERIAL_METERS)
            stands_alone = kind == "rapl" or (kind == "none" and len(meters) == 1)
            if not (needs_place if place else stands_alone):
                raise ValueError(
                    f"{text!r} does not name a meter: write rapl, none, hwmon:NAME, or one of "
                    f"{', '.join(SERIAL_METERS)} with its port, as in tc66c:/dev/ttyACM0"
                )
        if len(set(meters)) < len(meters):
            raise ValueError(f"{text!r} names a meter twice: name each once")
        return text

    @field_validator("meter_address")
    @classmethod
    def _is_host_and_port(cls, address: str | None) -> str | None:
        if not address:
            return None
        split_address(address)
        return address

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.meter_address and self.meters != [("rapl", "")]:
            raise ValueError("--meter and --meter-address each name a source of energy: give one")
        return self

    @property
    def meters(self) -> list[tuple[str, str]]:
        """Each meter's kind, and its port or name."""
        return _split(self.meter)

    @property
    def needs_meter_process(self) -> bool:
        """Whether several processes must share the meter, as only one can hold a serial port."""
        return self.meters[0][0] in SERIAL_METERS

    def through(self, meter_address: str) -> Self:
        """Returns the settings for a process that leaves the reading to a `labwatt meter`."""
        return self.model_copy(update={"meter": "rapl", "meter_address": meter_address})


def _split(text: str) -> list[tuple[str, str]]:
    parts = (name.strip().partition(":") for name in text.split(","))
    return [(kind.lower(), place) for kind, _, place in parts]
