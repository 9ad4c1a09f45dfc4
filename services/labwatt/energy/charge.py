"""What one answer cost."""

from dataclasses import dataclass

ESTIMATE = "estimate"


@dataclass(slots=True)
class Charge:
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
        return Charge(
            share * self.joules, share * self.model_joules, share * self.cpu_seconds, self.source
        )
