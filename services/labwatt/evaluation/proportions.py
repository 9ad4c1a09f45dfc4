"""Intervals for shares of specimens."""

import math

from labwatt.evaluation.figure import Figure

Z_95 = 1.959964


def wilson(count: int, total: int) -> Figure:
    """Returns `count / total` with Wilson's 95% interval. `total` must be positive."""
    share, spread = count / total, Z_95**2 / total
    centre = (share + spread / 2) / (1 + spread)
    half_width = math.sqrt(share * (1 - share) * spread + spread**2 / 4) / (1 + spread)
    return Figure(
        value=share,
        low=centre - half_width if count else 0.0,
        high=centre + half_width if count < total else 1.0,
    )


def predictive_value(
    right: int, in_class: int, wrong: int, outside_class: int, prevalence: float
) -> Figure:
    """Returns the chance that a call of a class is right, where the class has this prevalence.

    `right` of the class's specimens got that call, and so did `wrong` of the others; one of the
    two must be positive. The interval is that of the log likelihood ratio, with half a specimen
    added to each count so that it exists when a count is zero.
    """

    def after_call(true_rate: float, false_rate: float) -> float:
        return true_rate * prevalence / (true_rate * prevalence + false_rate * (1 - prevalence))

    value = after_call(right / in_class, wrong / outside_class)
    a, m, b, n = (count + 0.5 for count in (right, in_class, wrong, outside_class))
    ratio, factor = (a / m) / (b / n), math.exp(Z_95 * math.sqrt(1 / a - 1 / m + 1 / b - 1 / n))
    return Figure(
        value=value,
        low=min(value, after_call(ratio / factor, 1)),
        high=max(value, after_call(ratio * factor, 1)),
    )
