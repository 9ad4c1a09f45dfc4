"""Microscope images as the input of a detector."""

from collections.abc import Iterator
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.core.formats import as_unicode, printable
from labwatt.gateway.audit.records import AuditedAnswer
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.imaging.images import image_files, read_image
from labwatt.lab.refusal import Refusal
from labwatt.workflows.inputs.adapter import InputAdapter
from labwatt_client import pb


class ImageInputs(InputAdapter):
    """An image, or a folder of images."""

    noun = "JPEG, PNG or TIFF image"
    is_detector = True
    max_load_bytes = 200_000_000

    @property
    def _path(self) -> Path:
        if not isinstance(self.source, Path):
            raise self._not_specimens()
        return self.source

    def load_requests(self, size: int, packed: bool) -> Iterator[TaskRequest]:
        if packed:
            raise InputError(f"{self.task.name} does not take a table: leave out --packed.")
        if size > 1:
            raise InputError("A request holds one image: leave out --batch.")
        for file in [self._path] if self._path.is_file() else image_files(self._path):
            name = as_unicode(file.name)
            try:
                yield pb.DetectRequest(task=self.task.name, id=name, image=read_image(file))
            except Refusal as refusal:
                self.notices.add(printable(f"{as_unicode(file)} is left out. {refusal}"))

    def audit_candidates(self, answer: AuditedAnswer, scale: float | None) -> Iterator[TaskRequest]:
        yield pb.DetectRequest(image=self._path.read_bytes(), threshold=answer.cutoff, scale=scale)
