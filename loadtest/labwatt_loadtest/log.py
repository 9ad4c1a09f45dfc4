"""What happened to each request of a run."""

import time
from array import array
from collections import Counter

from labwatt_client import CallError, pb
from labwatt_loadtest.senders import LoadRequest, LoadResponse, Send

NOT_SENT = "NOT_SENT"


class RequestLog:
    """The timings and counts of a run. It takes 8 bytes for each answer, or 12 at a fixed rate."""

    def __init__(self) -> None:
        self.started_at = time.perf_counter()
        # For each answer, these hold when it came and how long after its request was due.
        self.answered_seconds = array("f")
        self.latency_seconds = array("f")
        # At a fixed rate, this holds how late each request left.
        self.lateness_seconds = array("f")
        self.reached_max_in_flight = False
        self.specimens = 0
        self.refusals = 0
        self.receipt_joules = 0.0
        self.model_joules = 0.0
        self.errors: Counter[str] = Counter()
        self.models: Counter[str] = Counter()
        self.sources: set[str] = set()

    async def record(self, send: Send, request: LoadRequest, due_at: float) -> None:
        """Sends a request, and records its answer or its error. `due_at` is by `perf_counter`."""
        try:
            response = await send(request)
        except CallError as error:
            self.errors[error.code.name] += 1
        else:
            now = time.perf_counter()
            self.answered_seconds.append(now - self.started_at)
            self.latency_seconds.append(now - due_at)
            self._count(response)

    def _count(self, response: LoadResponse) -> None:
        results = response.results if isinstance(response, pb.PredictResponse) else [response]
        self.specimens += len(results)
        # An indeterminate specimen was scored, and so cost as much as any other.
        codes = [result.refusal.code for result in results if result.HasField("refusal")]
        self.refusals += len(codes) - codes.count(pb.REFUSAL_CODE_INDETERMINATE)
        self.models[response.model] += 1
        receipt = response.receipt
        self.receipt_joules += receipt.joules
        self.model_joules += receipt.model_joules
        self.sources.add(receipt.energy_source)
