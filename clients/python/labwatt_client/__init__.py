"""A small typed client for labwatt. `pb` holds the messages, documented in diagnostics.proto."""

from importlib import import_module
from typing import TYPE_CHECKING

from labwatt_client.stubs import diagnostics_pb2 as pb

if TYPE_CHECKING:
    from labwatt_client.aio import AsyncClient
    from labwatt_client.channel import Tls
    from labwatt_client.client import Client
    from labwatt_client.errors import CallError
    from labwatt_client.messages import (
        RefusedError,
        pack,
        predict_request,
        prediction_of,
        probabilities_of,
        specimen,
        spectrum,
    )

__all__ = [
    "AsyncClient",
    "CallError",
    "Client",
    "RefusedError",
    "Tls",
    "pack",
    "pb",
    "predict_request",
    "prediction_of",
    "probabilities_of",
    "specimen",
    "spectrum",
]

# gRPC is slow to load and the messages do not need it, so these are imported on first use.
_MODULE_OF = {
    "AsyncClient": "aio",
    "CallError": "errors",
    "Client": "client",
    "RefusedError": "messages",
    "Tls": "channel",
    "pack": "messages",
    "predict_request": "messages",
    "prediction_of": "messages",
    "probabilities_of": "messages",
    "specimen": "messages",
    "spectrum": "messages",
}


def _load(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    globals()[name] = value
    return value


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
