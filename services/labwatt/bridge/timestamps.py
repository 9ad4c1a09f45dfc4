"""Puts a laboratory's reports in order by their times, whatever the order of their arrival."""

from dataclasses import dataclass, replace
from datetime import timedelta

from labwatt.bridge.hl7 import Segment, has_zone, read_time

_CLOCK_CHANGE_SECONDS = 3600
# MSH-7 may leave out the seconds that OBR-22 gives.
_ROUNDING_SECONDS = 60
# Two systems' times may differ by this much, through their zones or through messages in transit.
_LONGEST_LAG_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Timestamps:
    """When the laboratory says that it reported (OBR-22) and sent (MSH-7), in Unix time."""

    # A time with no zone is held as if it were UTC.
    reported: float | None = None
    sent: float | None = None
    # What to subtract from `reported` to get true UTC, or None if the message gives no zone.
    offset_seconds: float | None = None
    # What to add to `sent` to get the sender's clock, or None if MSH-7 gives no zone.
    sent_offset_seconds: float | None = 0

    def before(self, other: "Timestamps") -> bool:
        """Returns whether this is known to be the earlier. The time of sending breaks a tie."""
        return (self._seconds_reported_after(other) or self._seconds_sent_after(other)) < 0

    def surely_sent_before(self, other: "Timestamps", by_one_system: bool) -> bool:
        """Returns whether this was sent first, allowing for a guessed zone or a system's lag."""
        is_guess = (self.sent_offset_seconds is None) != (other.sent_offset_seconds is None)
        margin_seconds = _LONGEST_LAG_SECONDS if is_guess or not by_one_system else 0
        return self._seconds_sent_after(other) < -margin_seconds

    def sent_within(self, span: timedelta, other: "Timestamps") -> bool:
        """Returns whether the two may have been sent within this span of each other."""
        return abs(self._seconds_sent_after(other)) <= span.total_seconds()

    def _seconds_sent_after(self, other: "Timestamps") -> float:
        """Returns 0 if unknown. A time with no zone is taken to be in the zone of the other."""
        if self.sent is None or other.sent is None:
            return 0
        difference = self.sent - other.sent
        if self.sent_offset_seconds is None or other.sent_offset_seconds is None:
            return difference + (self.sent_offset_seconds or 0) - (other.sent_offset_seconds or 0)
        return difference

    def _seconds_reported_after(self, other: "Timestamps") -> float:
        """Returns 0 where the times of reporting do not show which came first."""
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


def timestamps_at(sent_text: str) -> Timestamps:
    """Returns the timestamps of a message that is sent at this HL7 time and has no OBR-22."""
    sent = read_time(sent_text)
    if sent is None:
        return Timestamps()
    offset = sent.utcoffset()
    offset_seconds = offset.total_seconds() if offset else 0
    return Timestamps(None, sent.timestamp(), None, offset_seconds if has_zone(sent_text) else None)


def read_timestamps(header: Segment, reported_text: str = "") -> Timestamps:
    """Returns a report's timestamps. As HL7 says, a time with no zone is in the zone of MSH-7."""
    stamp = timestamps_at(header.text(7))
    reported = read_time(reported_text)
    if reported is None:
        return stamp
    stamp = replace(stamp, reported=reported.timestamp())
    if has_zone(reported_text):
        return replace(stamp, offset_seconds=0)
    offset_seconds = stamp.sent_offset_seconds
    if stamp.sent is None or offset_seconds is None:
        return stamp
    # A report that seems to be from after its own sending was made before the clocks went back.
    seconds_ahead = reported.timestamp() - offset_seconds - stamp.sent
    if _ROUNDING_SECONDS <= seconds_ahead <= _CLOCK_CHANGE_SECONDS:
        offset_seconds += _CLOCK_CHANGE_SECONDS
    return replace(stamp, offset_seconds=offset_seconds)
