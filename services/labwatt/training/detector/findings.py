"""What training a detector found, beyond what the bundle keeps."""

from collections import defaultdict
from dataclasses import dataclass

from PIL import Image

from labwatt.bundle.image import ImageSpec
from labwatt.evaluation.detection import MatchedDetections
from labwatt.imaging.boxes import Boxes
from labwatt.training.findings import TrainingFindings


@dataclass(frozen=True)
class SplitPart:
    """The true boxes in each of the training, the validation or the test fields."""

    name: str
    truths: list[Boxes]

    def count(self, of_class: int) -> int:
        """Returns the number of boxes of one class."""
        return sum(int((boxes.classes == of_class).sum()) for boxes in self.truths)


@dataclass(frozen=True)
class HeldOutField:
    """A test image, at the size at which the network sees it."""

    name: str
    rgb: Image.Image
    truth: Boxes
    # Why a server would refuse the image, if it would.
    problem: str | None


@dataclass(frozen=True)
class HeldOutDetections:
    """What one model found in the test fields."""

    threshold: float
    matched: MatchedDetections
    # Each field's detections, including those below the threshold.
    found: list[Boxes]


@dataclass(frozen=True, kw_only=True)
class DetectorFindings(TrainingFindings):
    """A detector's models, and the evidence that its report presents."""

    spec: ImageSpec
    parts: list[SplitPart]
    fields: list[HeldOutField]
    detections_by_model: dict[str, HeldOutDetections]
    # Sentences on how the network was trained and its thresholds were set.
    method: str
    # For each fault, the share of spoiled copies that is refused once it starts to hide objects.
    refused_shares: dict[str, float]

    def warnings(self, default_model: str | None) -> list[str]:
        return [self.refusals]

    @property
    def refusals(self) -> str:
        """Says how many test fields a server would refuse, with and without objects, and why."""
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
