"""The one table of model formats, and of the runtime that loads each.

A runtime is imported only when a model needs it, so that a server loads no engine that it does not
use.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import cast

from labwatt.backends.runtime import Runtime, Unbilled
from labwatt.bundle.engines import ModelFormat
from labwatt.bundle.image import ImageSpec
from labwatt.bundle.manifest import Spec
from labwatt.bundle.model import Model
from labwatt.bundle.series import SeriesSpec

# A loader takes the arguments of `load_runtime`.
_Loader = Callable[[Model, Spec, str | None, Unbilled], Runtime]


def _load_onnx(model: Model, spec: Spec, _device: str | None, unbilled: Unbilled) -> Runtime:
    from labwatt.backends.onnx_runtime import OnnxRuntime
    from labwatt.backends.trees.runtime import TreeRuntime

    smoothing_weight = spec.smoothing_weight if isinstance(spec, SeriesSpec) else 1
    # The names of both of ONNX's tree operators begin so. Parsing the graph would need `onnx`.
    if b"TreeEnsemble" in model.graph:
        return TreeRuntime(model, smoothing_weight, unbilled=unbilled)
    return OnnxRuntime(model, smoothing_weight)


def _load_detector(model: Model, spec: Spec, device: str | None, _unbilled: Unbilled) -> Runtime:
    from labwatt.backends.vision.runtime import VisionRuntime

    return VisionRuntime(model, cast("ImageSpec", spec), device)


_LOADERS: dict[ModelFormat, _Loader] = {"onnx": _load_onnx, "onnx-detector": _load_detector}


def load_runtime(
    model: Model, spec: Spec, device: str | None = None, unbilled: Unbilled = nullcontext
) -> Runtime:
    """Loads a model into the runtime for its format.

    Whatever the runtime goes on to load later, beside calls, it loads within `unbilled`.
    Raises `BundleError` if the model does not reproduce its check outputs on this machine.
    """
    return _LOADERS[model.card.format](model, spec, device, unbilled)
