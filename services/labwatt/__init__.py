"""Diagnostic models from a laboratory's own data, served over gRPC for the least energy."""

import importlib
import os
from typing import TYPE_CHECKING

from labwatt.core.errors import (
    BackendDownError,
    BundleError,
    DeadlineError,
    ForbiddenError,
    InputError,
    LabwattError,
    ModelError,
    NoRouteError,
    NotFoundError,
    OverloadedError,
    SchemaChangedError,
    UnauthenticatedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from labwatt.workflows.detect import detect
    from labwatt.workflows.predict import predict
    from labwatt.workflows.promote import promote
    from labwatt.workflows.review.run import review
    from labwatt.workflows.train import (
        import_model,
        train,
        train_detector,
        train_series,
        train_spectra,
    )
    from labwatt.workflows.verify import verify

__all__ = [
    "BackendDownError",
    "BundleError",
    "DeadlineError",
    "ForbiddenError",
    "InputError",
    "LabwattError",
    "ModelError",
    "NoRouteError",
    "NotFoundError",
    "OverloadedError",
    "SchemaChangedError",
    "UnauthenticatedError",
    "UnavailableError",
    "detect",
    "import_model",
    "predict",
    "promote",
    "review",
    "train",
    "train_detector",
    "train_series",
    "train_spectra",
    "verify",
]

# Both runtimes report usage over the network unless told otherwise before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

# Each function is imported when it is first used, so that `import labwatt` loads no library.
_MODULE_BY_FUNCTION = {
    "detect": "labwatt.workflows.detect",
    "import_model": "labwatt.workflows.train",
    "predict": "labwatt.workflows.predict",
    "promote": "labwatt.workflows.promote",
    "review": "labwatt.workflows.review.run",
    "train": "labwatt.workflows.train",
    "train_detector": "labwatt.workflows.train",
    "train_series": "labwatt.workflows.train",
    "train_spectra": "labwatt.workflows.train",
    "verify": "labwatt.workflows.verify",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_FUNCTION:
        raise AttributeError(f"module 'labwatt' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_FUNCTION[name]), name)


def __dir__() -> list[str]:
    return __all__
