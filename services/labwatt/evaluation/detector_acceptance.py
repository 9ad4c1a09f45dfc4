"""Checks a detector's figures against the limits that a site will accept."""

import math
from collections.abc import Mapping, Sequence

from labwatt.evaluation.acceptance import TOLERATED_FALL, Acceptance, Check, at_least, no_clear_fall
from labwatt.evaluation.detection import MatchedDetections
from labwatt.evaluation.figure import Figure
from labwatt.evaluation.paired import PairedChange

FALSE_POSITIVES = "false_positives_per_field"
# False positives may rise by this share of the earlier figure, beyond what chance explains.
TOLERATED_RISE = 0.25
_ADVICE_ON_MISSES = "Check the stain, the magnification and the boxes, or train on these fields."


class DetectorLimits:
    """A site's limits for a detector. Where it sets none, earlier figures are the standard."""

    def __init__(
        self,
        acceptance: Acceptance,
        min_average_precision: float | None,
        max_false_positives: float | None,
    ) -> None:
        floors = {
            "average_precision": min_average_precision,
            "sensitivity": acceptance.min_sensitivity,
            "precision": acceptance.min_ppv,
        }
        self._floors = {name: least for name, least in floors.items() if least is not None}
        self._max_false_positives = max_false_positives
        self._max_refusal_rate = acceptance.max_refusal_rate

    def checks(
        self, figures: Mapping[str, Figure], in_bundle: Mapping[str, Figure], task_floor: float
    ) -> list[Check]:
        """Tests the figures against the site's limits, or where it sets none, the bundle's."""
        checks = []
        if "average_precision" not in self._floors:
            found = figures["average_precision"].value
            checks.append(at_least("average_precision", "at least", found, task_floor))
        for name, least in self._floors.items():
            checks.append(at_least(name, "lower bound at least", figures[name].low, least))
        refused, most = figures["refusal_rate"].value, self._max_refusal_rate
        # Refusals count as misses. Too many would show as a fall that is not the model's doing.
        if refused <= most and "sensitivity" not in self._floors:
            here, before = figures["sensitivity"], in_bundle["sensitivity"]
            checks.append(no_clear_fall("sensitivity", here, before, 0, _ADVICE_ON_MISSES))
        checks.append(self._false_positives(figures[FALSE_POSITIVES], in_bundle[FALSE_POSITIVES]))
        return [*checks, Check("refusal rate", f"at most {most:g}", refused, refused <= most)]

    def class_checks(
        self, matched: MatchedDetections, threshold: float, classes: Sequence[str]
    ) -> list[Check]:
        """Holds each of several classes to the site's sensitivity, so that none hides another."""
        least = self._floors.get("sensitivity")
        if least is None or len(classes) == 1:
            return []
        checks = []
        for index, label in enumerate(classes):
            if sensitivity := matched.sensitivity_of(index, threshold):
                demand = f"for {label!r}, lower bound at least"
                checks.append(at_least("sensitivity", demand, sensitivity.low, least))
        return checks

    def paired_checks(self, changes: Mapping[str, PairedChange], version: str) -> list[Check]:
        """Tests that no figure without a limit of its own is clearly worse than a version's."""
        checks = []
        for name, paired in changes.items():
            if name == FALSE_POSITIVES:
                has_limit = self._max_false_positives is not None
                side, is_far = "above", paired.change.low > TOLERATED_RISE * paired.old
            else:
                has_limit = name in self._floors
                side, is_far = "below", paired.change.high < -TOLERATED_FALL
            if has_limit:
                continue
            demand = f"not clearly {side} version {version}'s"
            passed = not (is_far and paired.is_clear)
            reason = (
                f"it is {abs(paired.change.value):.3f} {side} version {version}'s on the same "
                "fields, by more than chance explains."
            )
            checks.append(
                Check(name, demand, paired.change.value, passed, "" if passed else reason)
            )
        return checks

    def _false_positives(self, here: Figure, in_bundle: Figure) -> Check:
        if (most := self._max_false_positives) is not None:
            demand = f"upper bound at most {most:g}"
            return Check(FALSE_POSITIVES, demand, here.high, here.high <= most)
        uncertainty = math.hypot(here.value - here.low, in_bundle.high - in_bundle.value)
        passed = here.value - in_bundle.value - uncertainty <= TOLERATED_RISE * in_bundle.value
        reason = (
            f"{here.value:.2f} is clearly above the bundle's {in_bundle.value:.2f}, by more than "
            "chance explains. Check that every object is boxed, or train on the site's fields."
        )
        demand = "not clearly above the bundle's"
        return Check(FALSE_POSITIVES, demand, here.value, passed, "" if passed else reason)
