"""Works out the joules between two readings of a meter, and whether they can be believed."""

from dataclasses import dataclass

from labwatt.energy.meters.meter import Energy, Power, ZoneReadings

_MAX_ZONE_WATTS = 5000.0
# Power that was last seen longer ago than this says nothing of the time between.
_MAX_POWER_GAP_SECONDS = 5
# A zone is expected to stay within this factor and margin of the most that it has drawn.
_SURGE_FACTOR = 3
_SURGE_MARGIN_WATTS = 20.0
# More than any one core draws.
_MAX_WATTS_PER_CORE = 40.0


@dataclass(frozen=True)
class Sample:
    """A meter's readings at one moment of the monotonic clock."""

    seconds: float
    # This is the whole machine's CPU time, or None if it is not known.
    busy_cpu_seconds: float | None
    readings: ZoneReadings


@dataclass(frozen=True)
class Interval:
    """What a meter and the machine did between two samples."""

    end: Sample
    seconds: float
    busy_cores: float
    # These are the joules of each zone. A zone whose joules cannot be known is left out.
    joules: dict[str, float]

    def final_watts(self, zone: str) -> float:
        """Returns a zone's power at the end of the interval, as nearly as its meter tells."""
        reading = self.end.readings[zone]
        return reading.watts if isinstance(reading, Power) else self.joules[zone] / self.seconds

    def most_watts(self, zone: str) -> float:
        """Returns the higher of a zone's mean and final power."""
        return max(self.joules[zone] / self.seconds, self.final_watts(zone))


class PowerHistory:
    """Remembers how much each zone has drawn, to tell a real load from a counter's jump."""

    def __init__(self) -> None:
        self._peak_watts: dict[str, float] = {}
        self._latest_watts: dict[str, float] = {}
        self._peak_busy_cores = 0.0

    def interval(self, start: Sample, end: Sample) -> Interval:
        """Returns the interval between two samples, without learning from it."""
        seconds = end.seconds - start.seconds
        busy_cores = 0.0
        if start.busy_cpu_seconds is not None and end.busy_cpu_seconds is not None:
            busy_cores = (end.busy_cpu_seconds - start.busy_cpu_seconds) / seconds
        joules_by_zone = {}
        for zone in end.readings.keys() & start.readings.keys():
            before, after = start.readings[zone], end.readings[zone]
            joules = self._joules(zone, before, after, seconds, busy_cores)
            if joules is not None and 0 <= joules <= _MAX_ZONE_WATTS * seconds:
                joules_by_zone[zone] = joules
        return Interval(end, seconds, busy_cores, joules_by_zone)

    def surges(self, interval: Interval) -> list[str]:
        """Returns the zones that drew more than their past and the machine's load explain."""
        return [
            zone
            for zone in interval.joules
            if interval.most_watts(zone) > self._expected_watts_limit(zone, interval.busy_cores)
        ]

    def without_jumps(self, interval: Interval, following: Interval) -> Interval:
        """Returns the interval without the zones whose surge did not last.

        A real rise in power lasts into the following interval, while a counter's jump is over by
        then.
        """
        joules = dict(interval.joules)
        for zone in self.surges(interval):
            lasted = zone in following.joules and (
                _SURGE_FACTOR * following.final_watts(zone) >= interval.most_watts(zone)
            )
            if not lasted:
                del joules[zone]
        return Interval(interval.end, interval.seconds, interval.busy_cores, joules)

    def learn(self, interval: Interval) -> None:
        """Accepts an interval as true, and raises the peaks that later ones are compared with."""
        self._peak_busy_cores = max(self._peak_busy_cores, interval.busy_cores)
        for zone in interval.joules:
            self._latest_watts[zone] = interval.final_watts(zone)
            self._peak_watts[zone] = max(self._peak_watts.get(zone, 0.0), interval.most_watts(zone))

    def _expected_watts_limit(self, zone: str, busy_cores: float) -> float:
        if zone not in self._peak_watts:
            return _SURGE_MARGIN_WATTS
        further_cores = max(0.0, busy_cores - self._peak_busy_cores)
        margin_watts = _SURGE_MARGIN_WATTS + _MAX_WATTS_PER_CORE * further_cores
        return _SURGE_FACTOR * self._peak_watts[zone] + margin_watts

    def _joules(
        self,
        zone: str,
        before: Power | Energy,
        after: Power | Energy,
        seconds: float,
        busy_cores: float,
    ) -> float | None:
        match before, after:
            case Power(), Power() if seconds <= _MAX_POWER_GAP_SECONDS:
                return (before.watts + after.watts) / 2 * seconds
            case Energy(), Energy(range_joules=None):
                return after.joules - before.joules
            case Energy(), Energy(range_joules=float(range_joules)):
                if self._latest_watts.get(zone, 0.0) * seconds >= range_joules:
                    return None  # The counter may have wrapped more than once.
                if after.joules >= before.joules:
                    return after.joules - before.joules
                joules = after.joules + range_joules - before.joules
                # A reset looks like a wrap, except that it implies too much power.
                limit_joules = self._expected_watts_limit(zone, busy_cores) * seconds
                return None if zone in self._peak_watts and joules > limit_joules else joules
        return None
