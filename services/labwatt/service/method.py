"""What an API hands to a server for each of its methods."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.protobuf.message import Message

from labwatt.service.permissions import Caller

# A method takes the request, the caller, and any deadline on the monotonic clock.
Method = Callable[[Any, Caller, float | None], Awaitable[Message]]
