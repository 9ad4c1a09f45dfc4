"""The contract between the pipeline and whatever runs its models."""

from dataclasses import dataclass
from typing import Protocol

from labwatt.backends.runtime import Output
from labwatt.bundle.bundle import BundleId
from labwatt.bundle.model import Tensors
from labwatt.energy.charge import Charge
from labwatt_client.stubs import diagnostics_pb2 as pb


@dataclass(slots=True)
class Job:
    bundle: BundleId
    model: str
    tensors: Tensors
    explain: bool
    expected_seconds: float
    # On the monotonic clock.
    deadline: float | None


@dataclass(slots=True)
class JobResult:
    output: Output
    # Spent in this process, and not yet charged.
    cpu_seconds: float = 0.0
    # What another process charged for its share.
    remote_charge: Charge | None = None


class Backend(Protocol):
    @property
    def address(self) -> str: ...

    async def load(self, bundle: BundleId) -> dict[str, str]:
        """Loads this backend's models of a version. Returns, by model, why any is not served."""

    async def run(self, job: Job) -> JobResult:
        """Raises `UnavailableError` if the model cannot be reached, `ModelError` if it fails."""

    async def energy(self) -> pb.EnergyStatus | None:
        """Its own process's counters, if it has one. Raises `BackendDownError`."""
