"""Puts a laboratory's reports in order by their times, whatever the order of their arrival."""

from dataclasses import dataclass

from labwatt.bridge.hl7 import Segment, has_zone, read_time

_CLOCK_CHANGE_SECONDS = 3600
# MSH-7 may leave out the seconds that OBR-22 gives.
_ROUNDING_SECONDS = 60


@dataclass(frozen=True)
class Stamp:
    """When the laboratory says that it reported (OBR-22) and sent (MSH-7), in Unix time."""

    # A time with no zone is held as if it were UTC.
    reported: float | None = None
    sent: float | None = None
    # What to subtract from `reported` to get true UTC, or None if the message gives no zone.
    offset_seconds: float | None = None

    def before(self, other: "Stamp") -> bool:
        """Whether this is known to be the earlier. The time of sending breaks a tie."""
        difference = self._seconds_reported_after(other)
        if not difference and self.sent is not None and other.sent is not None:
            difference = self.sent - other.sent
        return difference < 0

    def _seconds_reported_after(self, other: "Stamp") -> float:
        """Zero where the times of reporting do not show which came first."""
        if self.reported is None or other.reported is None:
            return 0
        on_the_clock = self.reported - other.reported
        if self.offset_seconds is None or other.offset_seconds is None:
            return on_the_clock
        offset_difference = self.offset_seconds - other.offset_seconds
        in_utc = on_the_clock - offset_difference
        # A report may be made on one side of a clock change and sent on the other, and then has
        # the wrong zone. So near a change, the order counts only if it holds in either zone.
        if abs(offset_difference) <= _CLOCK_CHANGE_SECONDS and in_utc * on_the_clock <= 0:
            return 0
        return in_utc


def read_stamp(header: Segment, reported_text: str = "") -> Stamp:
    """The stamp of a report. As HL7 says, a time with no zone is in the zone of MSH-7."""
    reported, sent = read_time(reported_text), read_time(header.text(7))
    sent_seconds = sent.timestamp() if sent else None
    if reported is None:
        return Stamp(None, sent_seconds)
    if has_zone(reported_text):
        return Stamp(reported.timestamp(), sent_seconds, 0)
    if sent is None or not has_zone(header.text(7)):
        return Stamp(reported.timestamp(), sent_seconds)
    offset = sent.utcoffset()
    offset_seconds = offset.total_seconds() if offset else 0
    # A report that seems to be from after its own sending was made before the clocks went back.
    seconds_ahead = reported.timestamp() - offset_seconds - sent.timestamp()
    if _ROUNDING_SECONDS <= seconds_ahead <= _CLOCK_CHANGE_SECONDS:
        offset_seconds += _CLOCK_CHANGE_SECONDS
    return Stamp(reported.timestamp(), sent_seconds, offset_seconds)
