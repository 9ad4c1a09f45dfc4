"""Checks a detector's models on a site's own annotated fields."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from labwatt.core.errors import InputError
from labwatt.core.keywords import flags_given
from labwatt.evaluation.acceptance import Acceptance
from labwatt.evaluation.detection import LEAST_SCORE, MatchedDetections, MatchRule
from labwatt.evaluation.detector_acceptance import DetectorLimits
from labwatt.evaluation.paired_detections import compare_detections
from labwatt.evaluation.proportions import wilson
from labwatt.files.options import FileOptions
from labwatt.files.provenance import Provenance
from labwatt.files.source import TableSource
from labwatt.imaging.boxes import Boxes
from labwatt.reports.detector_verification import DetectorVerification, VerifiedDetector
from labwatt.reports.marked_field import MarkedField
from labwatt.reports.verdicts import figures_of
from labwatt.workflows.detect import doubts_about_scale, search_image
from labwatt.workflows.models_to_verify import counterpart, models_to_verify, other_version
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import FieldOptions, VerifyOptions
from labwatt.workflows.pages import write_page
from labwatt.workflows.site_fields import SiteField, SiteFields
from labwatt_client import pb

if TYPE_CHECKING:
    from labwatt.gateway.local import LocalClient
    from labwatt_client import Client

# Of the options for a table, these apply to a detector too. Any other would be ignored.
_SHARED_FLAGS = (
    *("--task", "--version", "--only", "--against", "--page"),
    *("--min-sensitivity", "--min-ppv", "--max-refusal-rate"),
)


@dataclass(frozen=True)
class _Searched:
    """One model's responses for a site's fields, and their boxes in the pictures' pixels."""

    model: pb.Model
    responses: list[pb.DetectResponse]
    found: list[Boxes]
    matched: MatchedDetections


@dataclass(frozen=True)
class DetectorVerifier:
    """Verifies a detector through one client, with the options that `verify` was given."""

    client: "Client | LocalClient"
    options: VerifyOptions
    field_options: FieldOptions
    acceptance: Acceptance
    files: FileOptions
    notices: Notices

    def verify(
        self, task: pb.Task, folder: TableSource, source: str, provenance: Provenance
    ) -> DetectorVerification:
        """Judges the models on the folder. `source` names the store or the server, for the page."""
        if not isinstance(folder, Path):
            raise InputError(f"{task.name} is a detector: give a folder of annotated fields.")
        for record in self.options, self.acceptance, self.files:
            for flag in flags_given(record):
                if flag not in _SHARED_FLAGS:
                    raise InputError(f"{task.name} is a detector: leave out {flag}.")
        models = models_to_verify(task, self.options.only)
        other = self._other_version(task)
        site = SiteFields.read(folder, task, self.field_options, self.notices)
        for version in filter(None, (task, other)):
            site.refuse_training_fields(version, self.notices)

        verified = []
        searched_before: dict[str, _Searched] = {}
        for model in models:
            searched = self._search(task, model, site.fields)
            if self.field_options.scale is None:
                for doubt in doubts_about_scale(searched.responses, task):
                    self.notices.add(doubt)
            judged = self._judge(searched, site.fields, task)
            if other:
                name = counterpart(model, task, other)
                if name not in searched_before:
                    earlier = next(each for each in other.models if each.name == name)
                    searched_before[name] = self._search(other, earlier, site.fields)
                judged = self._compared(judged, searched_before[name], other.version)
            verified.append(judged)
        verification = DetectorVerification(
            task=task,
            models=verified,
            against=other,
            source=source,
            provenance=replace(provenance, sha256_by_file=site.sha256_by_folder),
            notices=self.notices.texts,
        )
        if self.options.page:
            write_page(self.options.page, verification.html())
        return verification

    @property
    def _limits(self) -> DetectorLimits:
        own = self.field_options
        return DetectorLimits(self.acceptance, own.min_average_precision, own.max_false_positives)

    def _other_version(self, task: pb.Task) -> pb.Task | None:
        if not self.options.against:
            return None
        other = other_version(self.client, task, self.options.against)
        if (other.kind, other.classes) != (task.kind, task.classes):
            raise InputError(
                f"Versions {task.version} and {other.version} of {task.name} do not find the same "
                "classes, so they cannot be compared: verify each without --against."
            )
        return other

    def _search(self, task: pb.Task, model: pb.Model, fields: list[SiteField]) -> _Searched:
        request = pb.DetectRequest(
            task=task.name,
            version=task.version,
            constraints=pb.Constraints(model=model.name, allow_trial=True),
            scale=self.field_options.scale,
            request_id="verify",
        )
        responses, found = [], []
        for field in fields:
            responses.append(_with_weak_candidates(self.client.detect, request, field.path))
            found.append(_boxes(responses[-1], field, list(task.classes)))
        matched = MatchedDetections(found, [field.truth for field in fields])
        return _Searched(model, responses, found, matched)

    def _judge(
        self, searched: _Searched, fields: list[SiteField], task: pb.Task
    ) -> VerifiedDetector:
        model, matched = searched.model, searched.matched
        marked, refusal_by_field = [], {}
        for field, found, response in zip(fields, searched.found, searched.responses, strict=True):
            rgb = field.picture.rgb if field.picture else None
            marked.append(MarkedField(field.name, rgb, field.truth, found.at_least(model.cutoff)))
            if response.HasField("refusal"):
                refusal_by_field[field.name] = response.refusal.message
        truths = [field.truth for field in fields]
        by_overlap = MatchedDetections(searched.found, truths, MatchRule.IOU_50)
        figures = matched.figures_at(model.cutoff) | {
            "average_precision": matched.average_precision(),
            "average_precision_iou50": by_overlap.average_precision(),
            "refusal_rate": wilson(len(refusal_by_field), len(fields)),
        }
        checks = self._limits.checks(figures, figures_of(model), task.floor)
        checks += self._limits.class_checks(matched, model.cutoff, task.classes)
        return VerifiedDetector(
            model=model,
            checks=checks,
            figures=figures,
            matched=matched,
            fields=marked,
            refusal_by_field=refusal_by_field,
        )

    def _compared(self, new: VerifiedDetector, old: _Searched, version: str) -> VerifiedDetector:
        changes = compare_detections(old.matched, old.model.cutoff, new.matched, new.model.cutoff)
        checks = new.checks + self._limits.paired_checks(changes, version)
        return replace(new, checks=checks, changes=changes, compared_with=old.model.name)


def _with_weak_candidates(
    detect: Callable[[pb.DetectRequest], pb.DetectResponse], request: pb.DetectRequest, path: Path
) -> pb.DetectResponse:
    """Searches an image down to the score that training did, as average precision needs."""
    request.threshold = LEAST_SCORE
    response = search_image(detect, request, path)
    if response.refusal.code == pb.REFUSAL_CODE_TOO_LARGE:
        # The weak candidates alone may be too many, in a field that ordinary use would search.
        request.ClearField("threshold")
        return search_image(detect, request, path)
    return response


def _boxes(response: pb.DetectResponse, field: SiteField, classes: list[str]) -> Boxes:
    """Returns a response's boxes in the pixels of the field's picture. A refusal has none."""
    boxes = response.detection.boxes
    found = Boxes(
        np.array([(box.x0, box.y0, box.x1, box.y1) for box in boxes], np.float32).reshape(-1, 4),
        np.array([classes.index(box.label) for box in boxes], np.intp),
        np.array([box.score for box in boxes], np.float32),
    )
    across, down = field.picture.shrink if field.picture else (1, 1)
    return found.scaled(1 / across, 1 / down)
