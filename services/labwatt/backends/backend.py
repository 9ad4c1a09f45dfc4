"""The contract between the pipeline and whatever runs its models."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from labwatt.backends.runtime import Output
from labwatt.bundle.bundle import BundleId
from labwatt.bundle.model import Tensors
from labwatt.energy.charge import Charge
from labwatt_client.stubs import diagnostics_pb2 as pb


@dataclass(slots=True)
class Job:
    """One run of one model of one version."""

    bundle: BundleId
    model: str
    tensors: Tensors
    explain: bool
    # The profile's estimate, which decides whether the job runs at once or waits in a queue.
    expected_seconds: float
    # This is a time on the monotonic clock.
    deadline: float | None
    # Each call that is traced names the parent of a separate backend's span for it.
    traceparents: Sequence[str] = ()


@dataclass(slots=True)
class JobResult:
    """A model's output, and what it cost."""

    output: Output
    # The time that was spent in this process, and has not been charged yet.
    cpu_seconds: float = 0.0
    # What another process charged for its share, and how long the model ran there.
    remote_charge: Charge | None = None
    remote_cpu_seconds: float = 0.0
    remote_device_seconds: float = 0.0

    @property
    def device_seconds(self) -> float:
        """The model's time on an NPU, in whichever process."""
        return self.output.device_seconds + self.remote_device_seconds

    @property
    def model_seconds(self) -> float:
        """The model's time on a CPU or an NPU, in whichever process."""
        return self.cpu_seconds + self.remote_cpu_seconds + self.device_seconds


@dataclass(frozen=True)
class BackendState:
    """What a backend says of itself when it is probed."""

    # These are the counters of a separate process. An embedded backend shares the gateway's.
    energy: pb.EnergyStatus | None
    # Why models run on the CPU although there is an NPU.
    device_problems: Sequence[str]


class Backend(Protocol):
    """Runs models, either in the gateway's process or in others."""

    @property
    def address(self) -> str:
        """Where the backend listens, or "embedded"."""

    async def load(self, bundle: BundleId) -> dict[str, str]:
        """Loads this backend's models of a version. Returns, by model, why any is not served."""

    def check_room(self) -> None:
        """Raises `OverloadedError` if a slow job would be shed now, so that none is prepared."""

    def run(self, job: Job) -> JobResult | Future[JobResult]:
        """Runs a quick job here and now, or returns the future of one that has to wait.

        It never blocks, and any thread may call it. A job's model is loaded first if need be.
        It fails with `UnavailableError` if the model cannot be reached, and with `ModelError` if
        the model does not give a result.
        """

    async def probe(self) -> BackendState:
        """Returns the backend's state, or raises `BackendDownError` if it does not answer."""
