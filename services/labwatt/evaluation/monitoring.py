"""Decides whether a model in service is clearly doing worse than it should.

Before go-live a model must show that it is good enough, so `Acceptance` looks at lower bounds.
Afterwards the same test would fail a small laboratory every month for want of specimens. So here
a figure fails only if its whole interval is on the wrong side of the limit.
"""

from collections.abc import Mapping

from pydantic import Field

from labwatt.evaluation.acceptance import (
    OPPOSITE_FIGURE,
    USUAL_MAX_REFUSAL_RATE,
    Check,
    LowestFigures,
    no_clear_fall,
    traded_fall,
)
from labwatt.evaluation.figure import Figure

# With fewer specimens than this behind a figure, one or two errors would raise the alarm.
FEWEST_SPECIMENS = 10


class AlarmLimits(LowestFigures, title="Limits, which only a whole 95% interval can miss"):
    """The lowest figures, and the highest refusal rate, that a site will put up with."""

    max_refusal_rate: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The highest acceptable share of refusals; by default 0.05 above the bundle's.",
    )

    def alarms(
        self,
        figures: Mapping[str, Figure],
        in_bundle: Mapping[str, Figure],
        auroc_floor: float | None,
        *,
        is_cross_validated: bool = False,
    ) -> list[Check]:
        """Tests each of the figures against the site's limit, or where it sets none, the bundle's.

        A figure that is absent, or that has nothing to be compared with, gets no check.
        """
        checks = []
        floors = self.floors if auroc_floor is None else {"auroc": auroc_floor} | self.floors
        for name, least in floors.items():
            if name in figures:
                passed = figures[name].high >= least
                checks.append(_check(name, figures[name], "below", least, passed))

        in_both = figures.keys() & in_bundle.keys()
        two_classes = "sensitivity" in in_bundle
        may_trade = is_cross_validated and in_both >= {"sensitivity", "specificity"}
        for name in ("auroc", *OPPOSITE_FIGURE) if two_classes else ("accuracy",):
            if name in in_both and name not in self.floors:
                is_traded = may_trade and name != "auroc"
                traded = traded_fall(name, figures, in_bundle) if is_traded else 0.0
                checks.append(no_clear_fall(name, figures[name], in_bundle[name], traded))

        if refused := figures.get("refusal_rate"):
            most = self.max_refusal_rate
            if most is None:
                expected = in_bundle["refusal_rate"].value if "refusal_rate" in in_bundle else 0
                most = expected + USUAL_MAX_REFUSAL_RATE
            checks.append(_check("refusal rate", refused, "above", most, refused.low <= most))
        return checks


def _check(name: str, figure: Figure, side: str, limit: float, passed: bool) -> Check:
    reason = "" if passed else f"{figure} is clearly {side} the limit of {limit:.3g}."
    return Check(name, f"not clearly {side} {limit:.3g}", figure.value, passed, reason)
