"""Turns a meter's raw readings into windows of joules, free of spikes and false zeros."""

from dataclasses import dataclass, field, replace

from labwatt.energy.host import Host
from labwatt.energy.intervals import Interval, PowerHistory, Sample
from labwatt.energy.meters.meter import Meter, MeterError

# One bad frame or torn read is bridged by its neighbours. This many in a row are an outage.
_FAILURES_FOR_OUTAGE = 3


@dataclass(frozen=True)
class Window:
    """What the meter read over the shortest period in which it follows the load."""

    seconds: float
    # This is the sum over the counted zones.
    joules: float
    # This is the whole machine's CPU time, or None if it is not known.
    busy_cpu_seconds: float | None


@dataclass(frozen=True)
class ZoneTotal:
    """One zone's energy since the start, and its power in the last window."""

    joules: float
    # The power is None if the zone could not be read in the last window.
    watts: float | None
    counted: bool


@dataclass
class _OpenWindow:
    first: Sample
    last: Sample
    joules: dict[str, float] = field(default_factory=dict)
    # This is a surge after `last`. The next sample will show whether it was a load or a jump.
    unconfirmed: Interval | None = None


class MeterSampler:
    """Samples one meter from one thread. Any thread may read `zones` and `problem`."""

    def __init__(self, meter: Meter, host: Host) -> None:
        self.meter = meter
        self.zones: dict[str, ZoneTotal] = {}
        # This says why there are no readings, and is empty while the meter works.
        self.problem = f"{meter.device} has not been read yet: wait a moment."
        self.outages = 0
        self._host = host
        self._open: _OpenWindow | None = None
        self._failures = 0
        self._history = PowerHistory()

    @property
    def is_answering(self) -> bool:
        """Whether the meter gives readings, even if no window has closed yet."""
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
        sample = Sample(self._host.now(), self._host.busy_cpu_seconds(), readings)
        if self._open is None or _counted_zones(sample) != _counted_zones(self._open.last):
            self._open = _OpenWindow(sample, sample)
            return None
        try:
            self._extend(self._open, sample)
            seconds = self._open.last.seconds - self._open.first.seconds
            # Ticks do not fall exactly on a window's end.
            is_due = seconds > 0.9 * self.meter.window_seconds
            return self._close(self._open) if is_due else None
        except MeterError as error:
            self._start_again(sample, error)
            return None

    def _start_again(self, sample: Sample | None, error: MeterError) -> None:
        self._open = _OpenWindow(sample, sample) if sample else None
        self.outages += not self.problem
        self.problem = str(error)

    def _extend(self, window: _OpenWindow, sample: Sample) -> None:
        if unconfirmed := window.unconfirmed:
            window.unconfirmed = None
            following = self._history.interval(unconfirmed.end, sample)
            self._add(window, self._history.without_jumps(unconfirmed, following))
        interval = self._history.interval(window.last, sample)
        if self._history.surges(interval):
            window.unconfirmed = interval
        else:
            self._add(window, interval)

    def _add(self, window: _OpenWindow, interval: Interval) -> None:
        if not _counted_zones(interval.end) <= interval.joules.keys():
            raise MeterError(
                f"{self.meter.device} jumped, as after a reset or a suspend: "
                "it is used again after its next whole window."
            )
        self._history.learn(interval)
        for zone, joules in interval.joules.items():
            window.joules[zone] = window.joules.get(zone, 0.0) + joules
        window.last = interval.end

    def _close(self, window: _OpenWindow) -> Window:
        first, last = window.first, window.last
        seconds = last.seconds - first.seconds
        counted_zones = _counted_zones(last)
        counted = sum(window.joules[zone] for zone in counted_zones)
        if counted <= 0:
            raise MeterError(
                f"{self.meter.device} reads no power at all: check that it measures this machine."
            )
        zones = {zone: replace(total, watts=None) for zone, total in self.zones.items()}
        for zone, joules in sorted(window.joules.items()):
            earlier_joules = zones[zone].joules if zone in zones else 0.0
            zones[zone] = ZoneTotal(
                earlier_joules + joules, joules / seconds, zone in counted_zones
            )
        self.zones = zones
        self.problem = ""
        self._open = _OpenWindow(last, last, unconfirmed=window.unconfirmed)
        if first.busy_cpu_seconds is None or last.busy_cpu_seconds is None:
            return Window(seconds, counted, None)
        return Window(seconds, counted, max(0.0, last.busy_cpu_seconds - first.busy_cpu_seconds))


def _counted_zones(sample: Sample) -> set[str]:
    return {zone for zone, reading in sample.readings.items() if reading.counted}
