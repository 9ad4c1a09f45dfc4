"""The page on which a site signs for a detector's models."""

from dataclasses import dataclass, field
from typing import NamedTuple

from labwatt.core import formats
from labwatt.evaluation.detection import MatchedDetections
from labwatt.evaluation.detector_acceptance import FALSE_POSITIVES
from labwatt.evaluation.figure import Figure, plain_figures
from labwatt.evaluation.paired import PairedChange
from labwatt.reports import drawing
from labwatt.reports.detector import detection_curves
from labwatt.reports.marked_field import MarkedField
from labwatt.reports.page import render
from labwatt.reports.verdicts import ModelVerdict, VersionVerdict

_MOST_PICTURES = 8


class ClassCounts(NamedTuple):
    """What became of one class's objects, and how often it was reported where it is not."""

    found: int
    missed: int
    false_positives: int


@dataclass(frozen=True, repr=False, kw_only=True)
class VerifiedDetector(ModelVerdict):
    """How one model did on a site's fields, and whether that meets the site's limits."""

    figures: dict[str, Figure]
    matched: MatchedDetections
    # Every field, with what the model found in it at its own threshold.
    fields: list[MarkedField]
    # Why a field was refused, by its name. Its objects count as missed.
    refusal_by_field: dict[str, str]
    # With `against`: each figure's change from the other version.
    changes: dict[str, PairedChange] = field(default_factory=dict)

    @property
    def discordant(self) -> list[MarkedField]:
        """The fields that were refused, and then those with an error, the most errors first."""
        refused = self.refusal_by_field
        wrong = [each for each in self.fields if each.errors or each.name in refused]
        return sorted(wrong, key=lambda each: (each.name not in refused, -each.errors))

    def counts_of(self, class_index: int) -> ClassCounts:
        """Adds up one class's hits, misses and false alarms over all the fields."""
        found = missed = false_positives = 0
        for each in self.fields:
            found += int((each.hits.classes == class_index).sum())
            missed += int((each.misses.classes == class_index).sum())
            false_positives += int((each.false_alarms.classes == class_index).sum())
        return ClassCounts(found, missed, false_positives)

    def verdict(self, figure: str) -> str:
        """Returns "better", "worse" or "no clear change" for one of the figures in `changes`."""
        return self.changes[figure].verdict(lower_is_better=figure == FALSE_POSITIVES)


@dataclass(frozen=True, repr=False, kw_only=True)
class DetectorVerification(VersionVerdict[VerifiedDetector]):
    """How a detector's models did on a site's own annotated fields."""

    @property
    def field_count(self) -> int:
        """The number of fields that the figures come from, whether searched or refused."""
        return len(self.models[0].fields)

    @property
    def object_count(self) -> int:
        """The number of objects that are boxed in those fields."""
        return sum(len(each.hits) + len(each.misses) for each in self.models[0].fields)

    @property
    def missed_class_warnings(self) -> list[str]:
        """A sentence for each model that misses most objects of some of several classes."""
        warnings = []
        for model in self.models:
            phrases = []
            for index, label in enumerate(self.task.classes):
                found, missed, _ = model.counts_of(index)
                if found < missed and len(self.task.classes) > 1:
                    phrases.append(f"{found:,} of the {found + missed:,} that are {label!r}")
            if phrases:
                warnings.append(f"{model.name} finds only {', '.join(phrases)}.")
        return warnings

    def summary(self) -> dict[str, object]:
        """Returns the figures and the verdicts as plain values, ready for JSON."""
        return self.verdict_summary() | {
            "fields": self.field_count,
            "objects": self.object_count,
            "models": list(map(self._summary_of, self.models)),
        }

    def _summary_of(self, model: VerifiedDetector) -> dict[str, object]:
        discordant = []
        for each in model.discordant:
            discordant.append(
                {
                    "field": each.name,
                    "found": len(each.hits),
                    "missed": len(each.misses),
                    "false_positives": len(each.false_alarms),
                    "refusal": model.refusal_by_field.get(each.name),
                }
            )
        labels = enumerate(self.task.classes)
        summary = model.verdict_summary() | {
            "figures": plain_figures(model.figures),
            "counts": {label: model.counts_of(index)._asdict() for index, label in labels},
            "discordant_fields": discordant,
        }
        if self.against:
            summary["against"] = {
                "version": self.against.version,
                "model": model.compared_with,
                "changes": {name: each.summary() for name, each in model.changes.items()},
            }
        return summary

    def __repr__(self) -> str:
        heading = (
            f"Version {self.task.version} of {self.task.name}, on {self.field_count:,} fields:"
        )
        return "\n  ".join([heading, *map(repr, self.models), *self.missed_class_warnings])

    def html(self) -> str:
        """Returns the page to sign, which needs no other file."""
        lead = self.models[0]
        searched = [each for each in lead.discordant if each.name not in lead.refusal_by_field]
        by_model = {each.name: (each.matched, each.model.cutoff) for each in self.models}
        html = render(
            "detector_verification.html",
            page=self,
            task=self.task,
            curves=detection_curves(by_model, self.field_count),
            pictured=searched[:_MOST_PICTURES],
            drawing=drawing,
        )
        return formats.as_unicode(html)
