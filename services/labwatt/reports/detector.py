"""The report on a trained detector."""

from collections.abc import Mapping

import numpy as np
from markupsafe import Markup

from labwatt.evaluation.detection import MatchedDetections
from labwatt.reports import drawing, plots
from labwatt.reports.marked_field import MarkedField
from labwatt.reports.page import render
from labwatt.training.detector.findings import DetectorFindings, HeldOutDetections, HeldOutField
from labwatt.training.publish import PendingVersion

_EXAMPLES = 6


def detector_report(findings: DetectorFindings, version: PendingVersion) -> str:
    """Returns the report as one self-contained HTML page."""
    draft = version.draft
    models = {model.card.name: model for model in draft.models}
    shown = draft.default_model or draft.models[0].card.name
    detections = findings.detections_by_model[shown]
    tested_classes = {index for field in findings.fields for index in field.truth.classes.tolist()}
    by_model = {
        name: (each.matched, each.threshold) for name, each in findings.detections_by_model.items()
    }
    return render(
        "detector.html",
        draft=draft,
        findings=findings,
        version=version,
        card=models[shown].card,
        curves=detection_curves(by_model, len(findings.fields)),
        by_class={index: detections.matched.average_precision(index) for index in tested_classes},
        examples=_examples(findings.fields, detections),
        drawing=drawing,
    )


def _examples(fields: list[HeldOutField], detections: HeldOutDetections) -> list[MarkedField]:
    """Picks fields evenly from the fewest errors to the most, so that the choice is fair."""
    examples = [
        MarkedField(field.name, field.rgb, field.truth, found.at_least(detections.threshold))
        for field, found in zip(fields, detections.found, strict=True)
    ]
    examples.sort(key=lambda each: (each.errors, -len(each.hits)))
    places = np.unique(np.linspace(0, len(examples) - 1, _EXAMPLES).round().astype(int))
    return [examples[place] for place in places]


def detection_curves(
    by_model: Mapping[str, tuple[MatchedDetections, float]], field_count: int
) -> Markup:
    """Plots each model's precision and false positives, given its detections and its threshold."""
    with plots.plot(height_inches=3.3, columns=2) as chart:
        by_precision, by_alarms = chart.panels
        most_alarms = 1.0
        for name, colour in zip(by_model, plots.PALETTE, strict=False):
            matched, threshold = by_model[name]
            curve = matched.curve()
            alarms = (curve.detections - curve.hits) / field_count
            chosen = np.flatnonzero(curve.thresholds >= threshold)[-1:]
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
