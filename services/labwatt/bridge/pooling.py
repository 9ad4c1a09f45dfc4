"""Finds the number that a specimen's orders share, where each has a filler number of its own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from pydantic import Field

from labwatt.bridge.digests import order_number_key, placer_number_key
from labwatt.bridge.hl7 import Segment, unless_erased
from labwatt.core.record import Record

# Each of these holds the placer's number and then the filler's.
_PAIRS_OF_NUMBERS = ("SPM-2", "OBR-29", "ORC-8")
_DIGITS_TO_THE_MINUTE = 12
_LONGEST_SUFFIX = 20


@dataclass(frozen=True)
class PooledOrder:
    """What tells one of a specimen's orders from the rest, and shows that it belongs with them."""

    filler_key: str
    # The digest of the shared number, or nothing if the message did not give that.
    specimen_key: str
    # OBR-7, as far as the minute.
    collected: str

    def after(self, earlier: "PooledOrder | None") -> "PooledOrder":
        """Returns the order with what an earlier report gave and this one leaves out."""
        if earlier is None:
            return self
        return replace(
            self,
            specimen_key=self.specimen_key or earlier.specimen_key,
            collected=self.collected or earlier.collected,
        )


class Pooling(Record):
    """Where the shared number is: the configuration's `[pooling]` table."""

    by: str = Field("OBR-3", pattern=r"^(OBR|ORC|SPM|SAC)-[1-9][0-9]?(\.[1-9])?$")
    # This ending is taken off the number, as `-\d` takes A31-1 and A31-2 to A31.
    suffix: re.Pattern[str] | None = None

    def read(self, segments: Sequence[Segment], filler: str) -> tuple[str, PooledOrder]:
        """Returns the number under which an order is pooled, and the order's place in the pool.

        An order that gives no shared number, or several, is pooled under its filler number.
        """
        numbers = {self._without_suffix(each) for each in self._numbers(segments)}
        shared = numbers.pop() if len(numbers) == 1 else ""
        request = next(each for each in segments if each.name == "OBR")
        collected = re.split(r"\D", request.text(7))[0][:_DIGITS_TO_THE_MINUTE]
        order = PooledOrder(order_number_key(filler or shared), order_number_key(shared), collected)
        return shared or self._without_suffix(filler), order

    def _numbers(self, segments: Sequence[Segment]) -> Iterable[str]:
        name, field, *component = re.split("[-.]", self.by)
        positions = [2, 1] if self.by in _PAIRS_OF_NUMBERS else [int(*component or "1")]
        for segment in segments:
            if segment.name == name:
                texts = [segment.text(int(field), each).partition("&")[0] for each in positions]
                # A placeholder such as 0 or NA would pool strangers' specimens.
                yield from [text for text in texts if placer_number_key(unless_erased(text))][:1]

    def _without_suffix(self, number: str) -> str:
        if self.suffix:
            for start in range(max(len(number) - _LONGEST_SUFFIX, 1), len(number)):
                if self.suffix.fullmatch(number, start):
                    return number[:start]
        return number


def pooling_problem(orders: Sequence[PooledOrder]) -> str:
    """Returns a sentence if pooled orders may be of different specimens, or an empty string."""
    if len({order.specimen_key for order in orders} - {""}) > 1:
        return "These orders no longer name one specimen: correct its number, or cancel one."
    times = {order.collected for order in orders}
    if len({order.filler_key for order in orders}) > 1:
        for shorter, longer in combinations(sorted(times, key=len), 2):
            if not longer.startswith(shorter):
                return "This specimen's orders differ in their time of collection: correct OBR-7."
    return ""
