"""A bundle before it is stored, and the rules that fix its floor and its default model."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

from labwatt.bundle.bundle import MANIFEST, MANIFEST_CHECKSUM, REPORT, TRAINING_PROFILE
from labwatt.bundle.manifest import Floor, Manifest, ModelCard, Spec
from labwatt.bundle.model import Model
from labwatt.bundle.profile import Profile

# Both margins are in the ranking figure, such as AUROC.
FLOOR_MARGIN = 0.05
DEFAULT_MARGIN = 0.005
# A report has this in place of its version's number, which only the store can settle.
VERSION_MARK = "<!--version-->"


def floor_of(cards: Iterable[ModelCard], figure: str = "auroc", chance: float = 0.5) -> Floor:
    """Returns a task's own floor, which lies a fixed margin below its best model's figure."""
    best = max(card.figures[figure].value for card in cards if not card.named_only)
    return Floor(figure=figure, min_value=best - FLOOR_MARGIN, chance=chance)


def default_of(cards: Iterable[ModelCard], floor: Floor, profile: Profile) -> str | None:
    """Names the cheapest model that meets the floor and validated nearly as well as the best.

    Cost is the count of operations where the cards have one, since timing noise would make the
    same training choose differently from run to run.
    """
    admitted = [card for card in cards if floor.admits(card)]
    if not admitted:
        return None
    least_score = max(card.validation_score for card in admitted) - DEFAULT_MARGIN
    contenders = [card for card in admitted if card.validation_score >= least_score]
    if all(card.operations is not None for card in contenders):
        return min(contenders, key=lambda card: (card.operations, card.name)).name
    return min(contenders, key=lambda card: (profile.costs[card.name].joules, card.name)).name


@dataclass(frozen=True)
class Draft:
    """All that training gives the store to make a version of."""

    task: str
    spec: Spec
    models: list[Model]
    profile: Profile
    floor: Floor
    evaluation: str
    gaps: tuple[str, ...] = ()

    @property
    def default_model(self) -> str | None:
        """The model that will answer by default, or None if none meets the floor."""
        return default_of([model.card for model in self.models], self.floor, self.profile)

    def files(self, report_html: str, attachments: dict[str, bytes]) -> dict[str, bytes]:
        """Returns the version's files by their paths, with a manifest of their checksums."""
        files = attachments | {
            REPORT: report_html.encode(),
            TRAINING_PROFILE: self.profile.model_dump_json(indent=2).encode(),
        }
        for model in self.models:
            files |= model.files()
        manifest = Manifest(
            task=self.task,
            created=datetime.now(UTC),
            release=version("labwatt"),
            spec=self.spec,
            evaluation=self.evaluation,
            floor=self.floor,
            default_model=self.default_model,
            models=tuple(model.card for model in self.models),
            gaps=self.gaps,
            sha256_by_file={name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
        )
        files[MANIFEST] = manifest.model_dump_json(indent=2).encode()
        files[MANIFEST_CHECKSUM] = hashlib.sha256(files[MANIFEST]).hexdigest().encode()
        return files
