"""The contract between the workflows and the input of a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import ClassVar

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.gateway.audit.records import AuditedAnswer
from labwatt.gateway.kinds.kind import TaskRequest
from labwatt.workflows.labelled import Outcomes
from labwatt.workflows.notices import Notices
from labwatt_client import pb, predict_request


@dataclass(frozen=True)
class SpecimenBatch:
    """The specimens of one `Predict` request."""

    specimens: pb.PackedSpecimens | list[pb.Specimen]
    # The line of the table that each specimen is on, or None if a specimen takes several lines.
    lines: Sequence[int] | None = None
    # In place of specimens: the id and the refusal of each row that is too damaged to be sent.
    unsent: Sequence[tuple[str, str]] = ()


@dataclass
class InputAdapter(ABC):
    """A user's file, folder or data frame, read as the input of one task."""

    task: pb.Task
    source: TableSource
    options: FileOptions
    notices: Notices

    # What one input is called in messages.
    noun: ClassVar[str] = "specimen"
    # The most that a load test keeps in memory as serialized requests.
    max_load_bytes: ClassVar[int] = 8_000_000
    # Whether the task is called with `Detect` instead of `Predict`.
    is_detector: ClassVar[bool] = False
    # Whether an answer has a risk for every hour.
    has_hours: ClassVar[bool] = False
    # The lists of field names that a prediction can carry, each of which is a column of results.
    remarks: ClassVar[tuple[str, ...]] = ("missing_fields", "extreme_fields")

    def explained_terms(self) -> list[str]:
        """Returns the names of the contributions in an explanation, in the order of columns."""
        return [field.name for field in self.task.fields]

    def batches(self, in_process: bool = False) -> Iterator[SpecimenBatch]:
        """Yields the specimens in order. Batches may be larger when no server is called."""
        raise self._not_specimens()

    def outcomes(self, target: str, by: Sequence[str] = ()) -> Outcomes:
        """Reads the true outcomes, and refuses input whose figures would mislead.

        `by` names the columns to give figures by, besides sex and age.
        """
        raise self._not_specimens()

    @abstractmethod
    def load_requests(self, size: int, packed: bool) -> Iterator[TaskRequest]:
        """Yields requests of `size` inputs each, with no constraints, for a load test."""

    @abstractmethod
    def audit_candidates(self, answer: AuditedAnswer, scale: float | None) -> Iterator[TaskRequest]:
        """Yields a request for each input that may be the one that got an audited answer."""

    def _not_specimens(self) -> InputError:
        return InputError(f"{self.task.name} takes images, not a table: use `labwatt detect`.")


class SpecimenInputs(InputAdapter):
    """What the kinds that `Predict` serves have in common."""

    @abstractmethod
    def named_specimens(self) -> Iterator[pb.Specimen]:
        """Yields each specimen with its values by name, as an integrator would send it."""

    def load_requests(self, size: int, packed: bool) -> Iterator[TaskRequest]:
        if packed:
            raise InputError(f"{self.task.name} does not take a table: leave out --packed.")
        specimens = self.named_specimens()
        first: list[pb.Specimen] = []
        while batch := list(islice(specimens, size)):
            # Every request is full: the last is made up with specimens from the first.
            first = first or batch
            batch = [*batch, *islice(cycle(first), size - len(batch))]
            yield predict_request(self.task.name, batch)

    def audit_candidates(self, answer: AuditedAnswer, scale: float | None) -> Iterator[TaskRequest]:
        # A file that names its specimens otherwise may still hold this one, so all are tried.
        same_id = [specimen for specimen in self.named_specimens() if specimen.id == answer.id]
        for specimen in same_id or self.named_specimens():
            yield predict_request(self.task.name, [specimen])
