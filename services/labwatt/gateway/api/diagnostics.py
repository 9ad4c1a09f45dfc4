"""labwatt's own API, DiagnosticsService, which diagnostics.proto documents."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller

from labwatt.backends.wire import write_receipt
from labwatt.gateway.kinds.kind import Conclusion, TaskRequest, TaskResponse
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.state import GatewayState
from labwatt.service.method import Method
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb

_to_response: Callable[[Conclusion], TaskResponse] = methodcaller("to_response")


class DiagnosticsApi:
    """The methods of DiagnosticsService."""

    SERVICE = pb.DESCRIPTOR.services_by_name["DiagnosticsService"]

    def __init__(self, pipeline: Pipeline, state: GatewayState) -> None:
        self._pipeline = pipeline
        self._state = state

    def methods(self) -> dict[str, Method]:
        """Returns the function that answers each of the service's RPCs, by the RPC's name."""
        answer = partial(respond, self._pipeline)
        return {
            "ListTasks": self._list_tasks,
            "GetStatus": self._get_status,
            "Predict": answer,
            "PredictStream": answer,
            "Detect": answer,
        }

    async def _list_tasks(
        self, request: pb.ListTasksRequest, caller: Caller, _deadline: object
    ) -> pb.ListTasksResponse:
        catalog = self._pipeline.catalog
        if request.task:
            versions = [await catalog.find(request.task, request.version, caller)]
        else:
            versions = [catalog.live[task] for task in sorted(catalog.live) if caller.may_use(task)]
        return pb.ListTasksResponse(tasks=[version.description for version in versions])

    async def _get_status(
        self, _request: object, caller: Caller, _deadline: object
    ) -> pb.GetStatusResponse:
        return await self._state.status(caller)


async def respond(
    pipeline: Pipeline, request: TaskRequest, caller: Caller, deadline: float | None
) -> TaskResponse:
    """Answers a Predict or Detect request, and says in the response how it was answered."""
    call, response = await pipeline.answer(request, caller, deadline, _to_response)
    response.request_id, response.version = call.request_id, call.version.id.version
    response.model, response.route_reason = call.route.candidate.name, call.route.reason
    if call.version.is_trial_only:
        response.trial = True
    write_receipt(response.receipt, call.charge)
    return response
