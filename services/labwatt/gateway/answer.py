"""All that is known about one answered call, for the audit log, the metrics and the APIs."""

from dataclasses import dataclass

from labwatt.energy.charge import Charge
from labwatt.gateway.kinds.kind import Conclusion, Reading
from labwatt.gateway.purpose import Purpose
from labwatt.gateway.routing import Route
from labwatt.gateway.version import ServedVersion
from labwatt_client.stubs import diagnostics_pb2 as pb

# These are the names by which the audit log, the metrics and Open Inference give a route's reason.
ROUTE_NAMES = {
    number: name.removeprefix("ROUTE_REASON_").lower() for name, number in pb.RouteReason.items()
}


@dataclass(slots=True)
class AnsweredCall:
    """Who asked and why, which version and model answered, the results, and what they cost."""

    request_id: str
    caller: str
    purpose: Purpose
    version: ServedVersion
    route: Route
    reading: Reading
    conclusion: Conclusion
    charge: Charge
    # Whether the caller's API cannot put a refusal beside an answer.
    fails_if_refused: bool

    @property
    def is_withheld(self) -> bool:
        """Whether a refused specimen fails the call, so that no other specimen's answer leaves."""
        return self.fails_if_refused and bool(self.reading.findings.refusals)
