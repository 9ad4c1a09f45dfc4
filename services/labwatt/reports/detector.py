"""The report on a trained detector."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from PIL import Image

from labwatt.bundle.draft import Draft
from labwatt.evaluation.detection import MISSED, MatchedDetections, match
from labwatt.imaging.boxes import Boxes
from labwatt.reports import drawing, plots
from labwatt.reports.page import render

_EXAMPLES = 6
_EXAMPLE_PIXELS = 900


@dataclass(frozen=True)
class Part:
    """The true boxes of the training, validation or test fields."""

    name: str
    truths: list[Boxes]

    def count(self, of_class: int) -> int:
        return sum(int((boxes.classes == of_class).sum()) for boxes in self.truths)


@dataclass(frozen=True)
class TestField:
    name: str
    rgb: Image.Image
    truth: Boxes
    problem: str | None  # why serving would refuse it


@dataclass(frozen=True)
class Trial:
    """One model's run over the test fields."""

    threshold: float
    tally: MatchedDetections
    found: list[Boxes]


@dataclass(frozen=True)
class Findings:
    parts: list[Part]
    fields: list[TestField]
    trials: dict[str, Trial]
    method: str
    notices: list[str]
    # For each fault, the share of copies refused at the severity where it starts to cost objects.
    refused_shares: dict[str, float]

    @property
    def refusals(self) -> str:
        """Says how many test fields serving would refuse, with and without objects, and why."""
        refused = [field for field in self.fields if field.problem]
        opening = f"Serving would refuse {len(refused)} of the {len(self.fields)} test fields"
        if not refused:
            return f"{opening}."
        positives = sum(len(field.truth) > 0 for field in refused)
        names_by_problem = defaultdict(list)
        for field in refused:
            names_by_problem[field.problem].append(field.name)
        reasons = [
            f"{len(names)} {problem} (such as {names[0]})"
            for problem, names in names_by_problem.items()
        ]
        return (
            f"{opening}, {positives} with objects and {len(refused) - positives} without: "
            f"{', '.join(reasons)}. Their objects count as missed. If they are sound, train on "
            "more fields like them."
        )


class _Example:
    def __init__(self, field: TestField, found: Boxes) -> None:
        claims = match(found, field.truth)
        self.field = field
        self.hits, self.false_alarms = found[claims != MISSED], found[claims == MISSED]
        self.misses = field.truth[~np.isin(np.arange(len(field.truth)), claims)]

    def picture(self) -> str:
        image = self.field.rgb.copy()
        image.thumbnail((_EXAMPLE_PIXELS, _EXAMPLE_PIXELS))
        zoom = image.width / self.field.rgb.width
        for boxes, colour, caption in (
            (self.hits, drawing.FOUND, ""),
            (self.misses, drawing.MISSED, "missed"),
            (self.false_alarms, drawing.FALSE_ALARM, "false"),
        ):
            for corners in (boxes.corners * zoom).tolist():
                drawing.draw_box(image, corners, colour, caption)
        return drawing.data_uri(image)


def detector_report(draft: Draft, findings: Findings) -> str:
    models = {model.card.name: model for model in draft.models}
    shown = draft.default_model or draft.models[0].card.name
    trial = findings.trials[shown]
    tested_classes = {index for field in findings.fields for index in field.truth.classes.tolist()}
    return render(
        "detector.html",
        draft=draft,
        findings=findings,
        card=models[shown].card,
        curves=_curves(findings),
        by_class={index: trial.tally.average_precision(index) for index in tested_classes},
        examples=_examples(findings.fields, trial),
        drawing=drawing,
    )


def _examples(fields: list[TestField], trial: Trial) -> list[_Example]:
    """Evenly spaced from the fewest errors to the most, so that none is picked to please."""
    examples = [
        _Example(field, found.at_least(trial.threshold))
        for field, found in zip(fields, trial.found, strict=True)
    ]
    examples.sort(key=lambda each: (len(each.misses) + len(each.false_alarms), -len(each.hits)))
    places = np.unique(np.linspace(0, len(examples) - 1, _EXAMPLES).round().astype(int))
    return [examples[place] for place in places]


def _curves(findings: Findings) -> Markup:
    with plots.plot(height_inches=3.3, columns=2) as chart:
        by_precision, by_alarms = chart.panels
        most_alarms = 1.0
        for (name, trial), colour in zip(findings.trials.items(), plots.PALETTE, strict=False):
            curve = trial.tally.curve()
            alarms = (curve.detections - curve.hits) / len(findings.fields)
            chosen = np.flatnonzero(curve.thresholds >= trial.threshold)[-1:]
            most_alarms = max([most_alarms, *(4 * alarms[chosen])])
            for axes, across, up in (
                (by_precision, curve.sensitivity, curve.precision),
                (by_alarms, alarms, curve.sensitivity),
            ):
                axes.plot(across, up, color=colour, label=name, linewidth=1.2)
                axes.plot(across[chosen], up[chosen], "o", color=colour)
        by_precision.set(xlabel="Sensitivity", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
        by_alarms.set(xlabel="False positives per field", ylabel="Sensitivity")
        by_alarms.set(xlim=(0, most_alarms), ylim=(0, 1.02))
        by_alarms.legend(loc="lower right")
    return chart.svg
