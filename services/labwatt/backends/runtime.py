"""What a backend needs of a loaded model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from labwatt.bundle.model import Tensors
from labwatt.lab.refusal import Refusal

# This makes a block whose work is kept out of receipts, as `Accountant.unbilled` does.
Unbilled = Callable[[], AbstractContextManager[None]]


@dataclass(slots=True)
class Output:
    """What a model gave for a job."""

    tensors: Tensors
    device: str = "CPU"
    # The specimens that the runtime refused, by their position in the inputs.
    refusals: dict[int, Refusal] = field(default_factory=dict)
    # Time on an accelerator, which CPU time does not show.
    device_seconds: float = 0.0


class Runtime(Protocol):
    """A model that is loaded and ready. `formats.py` lists the runtimes."""

    # Why the model does not run on the accelerator that this machine has, or an empty string.
    device_problem: str

    def run(self, tensors: Tensors, explain: bool = False) -> Output:
        """Runs the model, and with `explain` gives each field's contribution too.

        This must be thread-safe, and do its CPU work on the calling thread, whose time is charged.
        """
