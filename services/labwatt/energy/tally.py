"""Turns a meter's raw readings into windows of joules: no spike, no fall and no false zero."""

from dataclasses import dataclass, field

from labwatt.energy.host import Host
from labwatt.energy.meters.meter import Energy, Meter, MeterError, Power, Readings

# One bad frame or torn read is bridged by its neighbours; this many in a row are an outage.
_FAILURES_FOR_OUTAGE = 3
_MAX_ZONE_WATTS = 5000.0
# Power that was last seen longer ago than this says nothing of the time between.
_MAX_POWER_GAP_SECONDS = 5


@dataclass(frozen=True)
class Window:
    seconds: float
    # Of the counted zones.
    joules: float
    # Of the whole machine, where that is known.
    busy_cpu_seconds: float | None


@dataclass(frozen=True)
class ZoneTotal:
    joules: float
    watts: float
    counted: bool


@dataclass(frozen=True)
class _Sample:
    seconds: float
    busy_cpu_seconds: float | None
    readings: Readings


@dataclass
class _OpenWindow:
    first: _Sample
    last: _Sample
    joules: dict[str, float] = field(default_factory=dict)


class Tally:
    """One thread samples. Any may read `zones` and `problem`, which are replaced whole."""

    def __init__(self, meter: Meter, host: Host) -> None:
        self.meter = meter
        self.zones: dict[str, ZoneTotal] = {}
        # Empty while windows are closing.
        self.problem = f"{meter.device} has not been read yet: wait a moment."
        self.outages = 0
        self._host = host
        self._open: _OpenWindow | None = None
        self._failures = 0
        self._peak_watts: dict[str, float] = {}

    @property
    def is_answering(self) -> bool:
        return self._open is not None

    def sample(self) -> Window | None:
        """Reads the meter once, and returns the window if that closed one."""
        try:
            readings = self.meter.read()
        except MeterError as error:
            self._failures += 1
            if self._failures >= _FAILURES_FOR_OUTAGE or self._open is None:
                self.meter.close()
                self._start_again(None, error)
            return None
        self._failures = 0
        sample = _Sample(self._host.now(), self._host.busy_cpu_seconds(), readings)
        if self._open is None or readings.keys() != self._open.last.readings.keys():
            self._open = _OpenWindow(sample, sample)
            return None
        try:
            self._extend(self._open, sample)
            # Ticks do not fall exactly on a window's end.
            is_due = sample.seconds - self._open.first.seconds > 0.9 * self.meter.window_seconds
            return self._close(self._open) if is_due else None
        except MeterError as error:
            self._start_again(sample, error)
            return None

    def _start_again(self, sample: _Sample | None, error: MeterError) -> None:
        self._open = _OpenWindow(sample, sample) if sample else None
        self.outages += not self.problem
        self.problem = str(error)

    def _extend(self, window: _OpenWindow, sample: _Sample) -> None:
        seconds = sample.seconds - window.last.seconds
        for zone, reading in sample.readings.items():
            joules = self._step(zone, window.last.readings[zone], reading, seconds)
            if joules is None and reading.counted:
                raise MeterError(
                    f"{self.meter.device} jumped, as after a reset or a suspend: "
                    "it is used again after its next whole window."
                )
            window.joules[zone] = window.joules.get(zone, 0.0) + (joules or 0.0)
        window.last = sample

    def _step(
        self, zone: str, before: Power | Energy, after: Power | Energy, seconds: float
    ) -> float | None:
        """The joules between two readings, or None if they cannot be known."""
        peak_watts, max_watts = self._peak_watts.get(zone, 0.0), _MAX_ZONE_WATTS
        match before, after:
            case Power(), Power() if seconds <= _MAX_POWER_GAP_SECONDS:
                joules = (before.watts + after.watts) / 2 * seconds
            case Energy(), Energy(range_joules=None):
                joules = after.joules - before.joules
            case Energy(), Energy(range_joules=float(span)) if self._wraps_once(
                zone, span, seconds
            ):
                joules = after.joules - before.joules
                if joules < 0:
                    joules += span
                    # A reset looks like a wrap, but for the power that it implies.
                    max_watts = 3 * peak_watts + 20 if peak_watts else max_watts
            case _:
                return None
        if not 0 <= joules <= max_watts * seconds:
            return None
        self._peak_watts[zone] = max(peak_watts, joules / seconds)
        return joules

    def _wraps_once(self, zone: str, range_joules: float, seconds: float) -> bool:
        usual_watts = self.zones[zone].watts if zone in self.zones else 0.0
        return usual_watts * seconds < range_joules

    def _close(self, window: _OpenWindow) -> Window:
        first, last = window.first, window.last
        seconds = last.seconds - first.seconds
        counted = sum(window.joules[zone] for zone, read in last.readings.items() if read.counted)
        if counted <= 0:
            raise MeterError(
                f"{self.meter.device} reads no power at all: check that it measures this machine."
            )
        self.zones = self.zones | {
            zone: ZoneTotal(
                joules + (self.zones[zone].joules if zone in self.zones else 0.0),
                joules / seconds,
                last.readings[zone].counted,
            )
            for zone, joules in window.joules.items()
        }
        self.problem = ""
        self._open = _OpenWindow(last, last)
        if first.busy_cpu_seconds is None or last.busy_cpu_seconds is None:
            return Window(seconds, counted, None)
        return Window(seconds, counted, max(0.0, last.busy_cpu_seconds - first.busy_cpu_seconds))
