"""A small typed client for labwatt. `pb` holds the messages, documented in diagnostics.proto."""

from labwatt_client.aio import AsyncClient
from labwatt_client.channel import Tls
from labwatt_client.client import Client
from labwatt_client.errors import CallError, RefusedError
from labwatt_client.messages import pack, predict_request, prediction_of, specimen
from labwatt_client.stubs import diagnostics_pb2 as pb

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
    "specimen",
]
