"""One stored version of a task. No byte is used before its checksum has matched."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from labwatt.bundle import files
from labwatt.bundle.manifest import Manifest
from labwatt.bundle.model import Model, graph_file
from labwatt.bundle.profile import Profile
from labwatt.core.errors import BundleError, NotFoundError

MANIFEST = "manifest.json"
MANIFEST_CHECKSUM = "manifest.sha256"
REPORT = "report.html"
TRAINING_PROFILE = "profile.json"


class BundleId(NamedTuple):
    """Names a version. The checksum tells it from one that was deleted and trained again."""

    task: str
    version: str
    sha256: str

    @classmethod
    def of(cls, folder: Path) -> "BundleId":
        """Reads the id of the version in a folder."""
        sha256 = files.read(folder / MANIFEST_CHECKSUM).decode(errors="replace").strip()
        return cls(folder.parent.name, folder.name, sha256)


class Bundle:
    """A version's folder, with its manifest read and checked."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = BundleId.of(folder)
        self.task, self.version = self.id.task, self.id.version
        content = self._read_matching(MANIFEST, self.id.sha256)
        self.manifest = files.parse(Manifest, content, folder / MANIFEST)
        if self.manifest.task != self.task:
            raise BundleError(
                f"{folder} answers the task {self.manifest.task!r}: move it to that task's folder."
            )
        self.cards = {card.name: card for card in self.manifest.models}

    @property
    def report_path(self) -> Path:
        return self.folder / REPORT

    def read(self, name: str) -> bytes:
        """Returns one of the version's files, or raises `BundleError` if it is damaged."""
        if name not in self.manifest.sha256_by_file:
            raise files.damaged(self.folder / MANIFEST, f"does not list {name}")
        return self._read_matching(name, self.manifest.sha256_by_file[name])

    def verify(self) -> None:
        """Raises `BundleError` unless every file is whole."""
        for name in self.manifest.sha256_by_file:
            self.read(name)

    def model(self, name: str) -> Model:
        """Reads one model with its graphs and check data."""
        if name not in self.cards:
            raise NotFoundError(
                f"Version {self.version} of {self.task} has no model {name!r}: "
                f"choose from {', '.join(self.cards)}."
            )
        return Model.from_files(self.cards[name], self.read)

    def graph_bytes(self, name: str) -> int:
        """Returns the size of a model's graph on disk."""
        return (self.folder / graph_file(name)).stat().st_size

    def training_profile(self) -> Profile:
        """Reads the costs that were measured on the machine that trained this version."""
        return files.parse(Profile, self.read(TRAINING_PROFILE), self.folder / TRAINING_PROFILE)

    def _read_matching(self, name: str, sha256: str) -> bytes:
        content = files.read(self.folder / name)
        if hashlib.sha256(content).hexdigest() != sha256:
            raise files.damaged(self.folder / name, "does not match its checksum")
        return content
