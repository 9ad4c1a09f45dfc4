"""The contract between the pipeline and a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.lab.guard.findings import Findings
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt_client.stubs import diagnostics_pb2 as pb

TaskRequest = pb.PredictRequest | pb.DetectRequest
TaskResponse = pb.PredictResponse | pb.DetectResponse


@dataclass(slots=True)
class Rows:
    """One call's specimens as rows of numbers, not yet checked, to be stacked with others'."""

    ids: Sequence[str]
    # These are little-endian float32, with a value for each field of each specimen.
    data: bytes
    # A rough guess at how long reading or concluding them takes.
    seconds: float
    # A byte for each value, which says whether it came with its unit. It is empty if none did.
    unit_stated: bytes = b""
    # The refusal and the fingerprint of each specimen that could not be read, by its position.
    unread: Mapping[int, tuple[Refusal, bytes]] | None = None


@dataclass(slots=True)
class Reading:
    """The specimens of one call or of several, checked and ready for a model."""

    ids: Sequence[str]
    # Each specimen's inputs in a form that no transport changes, for the audit log's digest.
    fingerprints: Sequence[bytes]
    # The model's inputs, without the refused specimens. It is empty when there is nothing to run.
    tensors: Tensors
    # The amount of work, as a number of the specimens whose cost the profile states.
    model_rows: float
    findings: Findings = field(default_factory=Findings)
    explain: bool = False


@dataclass(slots=True)
class Conclusion(ABC):
    """A call's results as columns, with an entry for each specimen that was sent.

    The audit log, the metrics and every API work from these. A kind adds its own arrays.
    """

    reading: Reading
    # The threshold that was applied, if any.
    cutoff: float | None
    # A label or a short summary, or None for a specimen that was refused or is indeterminate.
    labels: Sequence[str | None]
    # A probability or the best score, or None for a specimen that has neither. An indeterminate
    # specimen keeps its probability, so an API must go by `labels` to tell what it may report.
    scores: Sequence[float | None]

    @abstractmethod
    def to_response(self) -> TaskResponse:
        """Encodes the results for DiagnosticsService, which adds the route and the receipt."""

    def to_packed_response(self) -> TaskResponse:
        """Does what `to_response` does, but as columns if the kind has such a form."""
        return self.to_response()

    def split(self, calls: Sequence[Rows]) -> Sequence["Conclusion"]:
        """Returns each call's own results, if these are of the rows that `read_rows` stacked."""
        raise NotImplementedError


class TaskKind(ABC):
    """All that the server knows about one kind of task. It is built once from a bundle's spec.

    Its methods must be thread-safe, because slow work runs on several threads.
    """

    # The fields whose drift is watched. A kind names them only if its tensor `features` has a
    # column for each, and a row for each specimen.
    drift_fields: tuple[Field, ...] = ()
    # Whether even a call with one input is bulk work, which a power budget may hold back.
    is_always_bulk = False

    @abstractmethod
    def describe(self) -> pb.Task:
        """Returns the task's inputs and classes, as ListTasks shows them."""

    @abstractmethod
    def reading_seconds(self, request: TaskRequest) -> float:
        """Makes a quick, rough guess at how long `read` or `conclude` will take."""

    @abstractmethod
    def read(self, request: TaskRequest) -> Reading:
        """Checks a request's specimens, and turns them into a model's inputs.

        A bad specimen is refused in the reading's `findings`. A bad request raises `InputError`.
        """

    @abstractmethod
    def conclude(self, reading: Reading, output: Output, model: ModelCard) -> Conclusion:
        """Turns a model's output into results.

        `output` is empty if nothing ran. Its refusals are already in `reading.findings`.
        """

    def count(self, request: TaskRequest) -> int:
        """Returns how many specimens a request holds, without reading them."""
        return len(request.specimens) if isinstance(request, pb.PredictRequest) else 1

    def unpack(self, request: TaskRequest) -> Rows | None:
        """Returns a request's specimens as rows, or None if it cannot share a run with others.

        A kind that returns rows must also have `read_rows`, and conclusions that can be split.
        """
        return None

    def read_rows(self, calls: Sequence[Rows]) -> Reading:
        """Does what `read` does, for the rows of several calls at once."""
        raise NotImplementedError

    def has_field(self, name: str) -> bool:
        """Says whether a value that is sent under this name belongs to a column of the task."""
        return False

    def unread_fingerprint(self, request: TaskRequest) -> bytes | None:
        """Returns the fingerprint that a request's first specimen gets if it cannot be read."""
        return None

    def format_1_fingerprints(self, request: TaskRequest) -> list[bytes]:
        """Lists other fingerprints that an audit log of format 1 may hold for the first specimen.

        That release had fewer checks, and a fingerprint depended on what they left out.
        """
        return []

    def with_format_1_checks(self) -> "TaskKind":
        """Returns this kind with only the checks that an answer of audit format 1 had passed."""
        return self
