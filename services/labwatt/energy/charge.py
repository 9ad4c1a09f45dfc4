"""What one answer cost."""

from dataclasses import dataclass

ESTIMATE = "estimate"


@dataclass(slots=True)
class Charge:
    """The energy above idle that an answer used, and the source of that figure.

    The sum of two charges is an estimate if either of them is.
    """

    joules: float
    model_joules: float
    cpu_seconds: float
    source: str

    def __add__(self, other: "Charge") -> "Charge":
        return Charge(
            self.joules + other.joules,
            self.model_joules + other.model_joules,
            self.cpu_seconds + other.cpu_seconds,
            ESTIMATE if other.source == ESTIMATE else self.source,
        )

    def part(self, share: float) -> "Charge":
        """Returns a share of the charge, from 0 to 1, for one request of a batch."""
        return Charge(
            share * self.joules, share * self.model_joules, share * self.cpu_seconds, self.source
        )
