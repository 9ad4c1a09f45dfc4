"""A call as the pipeline sees it, whichever API it came through."""

import weakref
from abc import ABC, abstractmethod
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from labwatt.core.errors import InputError
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.kinds.kind import Conclusion, Rows, TaskRequest
from labwatt.gateway.purpose import PURPOSE_BY_REQUEST_ID, Purpose
from labwatt.gateway.routing import Route
from labwatt.gateway.version import ServedVersion
from labwatt.service.method import Call
from labwatt_client.stubs import diagnostics_pb2 as pb

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import TraceSpan

# Whatever a message holds, it is copied and digested.
SECONDS_PER_BYTE = 2e-9

_STATED_PURPOSES = {
    pb.PURPOSE_VERIFICATION: Purpose.VERIFICATION,
    pb.PURPOSE_LOAD_TEST: Purpose.LOAD_TEST,
}


class Query(ABC):
    """One call on its way through the pipeline. Each API has a subclass, which speaks its messages.

    Making one must be quick, and must not fail: whatever may, belongs in `translate`.
    """

    call: Call
    task: str
    # The version that the caller pinned, or an empty string for the live one.
    pinned_version: str
    request_id: str
    # A rough guess at how long it takes to translate the message and size up its specimens.
    translation_seconds: float
    # `translate` sets these two.
    specimens: TaskRequest | Rows
    constraints: pb.Constraints
    # An API that cannot put a refusal beside an answer sets this in `encode`.
    fails_if_refused = False

    # The pipeline sets the rest.
    version: ServedVersion
    route: Route
    purpose = Purpose.CARE
    # A rough guess at how long reading the specimens takes, or concluding from their results.
    seconds: float
    # The CPU time that translating took. It is measured only for a call that a worker routes.
    translation_cpu_seconds = 0.0
    # How long the power budget made the call wait.
    held_seconds = 0.0
    # These are set only if the call is traced: its own span, and that of its backend's job.
    span: "TraceSpan | None" = None
    job_span: "TraceSpan | None" = None
    # The models that were found to be down while this call was being answered.
    models_down: frozenset[str] = frozenset()
    # The work refers to this call. Were the call to keep the work alive too, both would hold their
    # specimens until the garbage collector next ran.
    _awaited: weakref.ref[Future[Any]] | None = None

    @abstractmethod
    def allows_trial(self) -> bool:
        """Says whether the caller will take an answer from a version that is not in service."""

    @abstractmethod
    def translate(self, version: ServedVersion) -> None:
        """Sets `specimens` and `constraints` from the API's message, or raises `LabwattError`."""

    @abstractmethod
    def task_request(self) -> TaskRequest:
        """Returns the translated call as a Predict or Detect request, for a shadow to score."""

    @abstractmethod
    def encode(self, conclusion: Conclusion) -> None:
        """Puts the results in the API's form. This comes before the charge, which includes it."""

    @abstractmethod
    def respond(self, answer: AnsweredCall) -> None:
        """Sends the encoded results with the route and the receipt, once they have been audited."""

    def settle_purpose(self) -> None:
        """Sets `purpose`, if the translated call or its version shows that it is not for care."""
        if stated := self.constraints.purpose:
            if stated not in _STATED_PURPOSES:
                raise InputError(f"There is no purpose {stated}: use one that Purpose lists.")
            self.purpose = _STATED_PURPOSES[stated]
        elif self.request_id in PURPOSE_BY_REQUEST_ID:
            self.purpose = PURPOSE_BY_REQUEST_ID[self.request_id]
        elif self.version.is_trial_only:
            self.purpose = Purpose.TRIAL

    def count(self) -> int:
        """Returns how many specimens the translated call holds, without reading them."""
        specimens, kind = self.specimens, self.version.kind
        return len(specimens.ids) if isinstance(specimens, Rows) else kind.count(specimens)

    def fail(self, error: Exception) -> None:
        """Reports an error instead of the results."""
        self.call.fail(error)

    def wait_for(self, work: Future[Any]) -> None:
        """Notes the slow work that this call now awaits, to drop it if the caller goes away."""
        is_first, self._awaited = self._awaited is None, weakref.ref(work)
        if is_first:
            self.call.on_cancel(self._cancel)

    def _cancel(self) -> None:
        work = self._awaited() if self._awaited else None
        if work:
            work.cancel()
