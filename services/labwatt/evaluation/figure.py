"""A measured figure. Serving imports this, so it must stay free of scipy."""

from collections.abc import Mapping

from labwatt.core.record import Record


class Figure(Record):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f}–{self.high:.3f})"


def plain_figures(figures: Mapping[str, Figure]) -> dict[str, dict[str, float]]:
    """Returns the figures as plain values, ready for JSON."""
    return {name: dict(figure) for name, figure in figures.items()}
