"""What a backend needs of a loaded model."""

from dataclasses import dataclass, field
from typing import Protocol

from labwatt.bundle.manifest import Spec
from labwatt.bundle.model import Model, Tensors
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


def load_runtime(model: Model, spec: Spec, device: str | None = None) -> Runtime:
    """Raises `BundleError` if the model does not reproduce its checks on this machine."""
    if spec.kind == "image":
        from labwatt.backends.vision.runtime import VisionRuntime

        return VisionRuntime(model, spec, device)

    from labwatt.backends.onnx_runtime import OnnxRuntime

    return OnnxRuntime(model)
