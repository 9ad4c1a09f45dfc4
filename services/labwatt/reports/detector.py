"""The report on a trained detector."""

import numpy as np
from markupsafe import Markup

from labwatt.evaluation.detection import MISSED, match
from labwatt.imaging.boxes import Boxes
from labwatt.reports import drawing, plots
from labwatt.reports.page import render
from labwatt.training.detector.findings import DetectorFindings, HeldOutDetections, HeldOutField
from labwatt.training.publish import PendingVersion

_EXAMPLES = 6
_EXAMPLE_PIXELS = 900


class _Example:
    """A test field with one model's hits, misses and false alarms."""

    def __init__(self, field: HeldOutField, found: Boxes) -> None:
        claims = match(found, field.truth)
        self.field = field
        self.hits, self.false_alarms = found[claims != MISSED], found[claims == MISSED]
        self.misses = field.truth[~np.isin(np.arange(len(field.truth)), claims)]

    def picture(self) -> str:
        """Returns the field with its boxes drawn, as a `data:` URI."""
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


def detector_report(findings: DetectorFindings, version: PendingVersion) -> str:
    """Returns the report as one self-contained HTML page."""
    draft = version.draft
    models = {model.card.name: model for model in draft.models}
    shown = draft.default_model or draft.models[0].card.name
    detections = findings.detections_by_model[shown]
    tested_classes = {index for field in findings.fields for index in field.truth.classes.tolist()}
    return render(
        "detector.html",
        draft=draft,
        findings=findings,
        version=version,
        card=models[shown].card,
        curves=_curves(findings),
        by_class={index: detections.matched.average_precision(index) for index in tested_classes},
        examples=_examples(findings.fields, detections),
        drawing=drawing,
    )


def _examples(fields: list[HeldOutField], detections: HeldOutDetections) -> list[_Example]:
    """Picks fields evenly from the fewest errors to the most, so that the choice is fair."""
    examples = [
        _Example(field, found.at_least(detections.threshold))
        for field, found in zip(fields, detections.found, strict=True)
    ]
    examples.sort(key=lambda each: (len(each.misses) + len(each.false_alarms), -len(each.hits)))
    places = np.unique(np.linspace(0, len(examples) - 1, _EXAMPLES).round().astype(int))
    return [examples[place] for place in places]


def _curves(findings: DetectorFindings) -> Markup:
    with plots.plot(height_inches=3.3, columns=2) as chart:
        by_precision, by_alarms = chart.panels
        most_alarms = 1.0
        for (name, detections), colour in zip(
            findings.detections_by_model.items(), plots.PALETTE, strict=False
        ):
            curve = detections.matched.curve()
            alarms = (curve.detections - curve.hits) / len(findings.fields)
            chosen = np.flatnonzero(curve.thresholds >= detections.threshold)[-1:]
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
