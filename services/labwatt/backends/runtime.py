"""What a backend needs of a loaded model."""

from dataclasses import dataclass, field
from typing import Protocol

from labwatt.bundle.model import Tensors
from labwatt.lab.refusal import Refusal


@dataclass(slots=True)
class Output:
    tensors: Tensors
    device: str = "CPU"
    # By the specimen's position in the inputs.
    refusals: dict[int, Refusal] = field(default_factory=dict)
    # Time on an accelerator, which CPU time does not show.
    device_seconds: float = 0.0


class Runtime(Protocol):
    def run(self, tensors: Tensors, explain: bool = False) -> Output:
        """Thread-safe. Does its CPU work on the calling thread, whose time is what is charged."""
