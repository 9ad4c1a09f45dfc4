"""The contract between the pipeline and a kind of task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from labwatt.backends.runtime import Output
from labwatt.bundle.manifest import ModelCard
from labwatt.bundle.model import Tensors
from labwatt.lab.guard.table import Findings
from labwatt_client.stubs import diagnostics_pb2 as pb

TaskRequest = pb.PredictRequest | pb.DetectRequest
TaskResponse = pb.PredictResponse | pb.DetectResponse


@dataclass(slots=True)
class Reading:
    """A request's specimens, ready for a model."""

    ids: Sequence[str]
    # Each specimen's inputs in a form that no transport changes, for the audit log's digest.
    fingerprints: Sequence[bytes]
    # Of the specimens that were not refused. Empty when there is nothing to run.
    tensors: Tensors
    # How many of the profile's specimens the tensors amount to.
    model_rows: float
    findings: Findings = field(default_factory=Findings)
    explain: bool = False


@dataclass(slots=True)
class Conclusion:
    """The response, less its route and receipt, and what the audit log keeps of it."""

    response: TaskResponse
    # The threshold that was applied, if any.
    cutoff: float | None
    # For each specimen: a label or a short summary, or None if it was refused.
    labels: Sequence[str | None]
    # For each specimen: its probability or best score, if it has one.
    scores: Sequence[float | None]


class TaskKind(Protocol):
    """Built once from a bundle's spec. Thread-safe, since slow work runs off the event loop."""

    def describe(self) -> pb.Task:
        """The inputs and classes, for ListTasks."""

    def reading_seconds(self, request: TaskRequest) -> float:
        """A rough, quick guess at how long `read` or `conclude` will take."""

    def read(self, request: TaskRequest) -> Reading:
        """Refuses bad specimens in `findings`, and raises `InputError` for a bad request."""

    def conclude(
        self, request: TaskRequest, reading: Reading, output: Output, model: ModelCard
    ) -> Conclusion:
        """`output` is empty if nothing ran. Its refusals are already in `reading.findings`."""
