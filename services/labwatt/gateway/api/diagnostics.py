"""labwatt's own API, DiagnosticsService, which diagnostics.proto documents."""

from labwatt.backends.wire import write_receipt
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.audit.notes import checked_notes
from labwatt.gateway.kinds.kind import Conclusion, TaskRequest, TaskResponse
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.query import SECONDS_PER_BYTE, Query
from labwatt.gateway.state import GatewayState
from labwatt.gateway.version import ServedVersion
from labwatt.service.method import BatchMethod, Call, Method
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb


class DiagnosticsApi:
    """The methods of DiagnosticsService."""

    SERVICE = pb.DESCRIPTOR.services_by_name["DiagnosticsService"]

    def __init__(self, pipeline: Pipeline, state: GatewayState) -> None:
        self._pipeline = pipeline
        self._state = state

    def methods(self) -> dict[str, Method]:
        """Returns the function that answers each of the service's RPCs, by the RPC's name."""
        answer = BatchMethod(self._answer)
        return {
            "ListTasks": self._list_tasks,
            "GetStatus": self._get_status,
            "Predict": answer,
            "PredictStream": answer,
            "Detect": answer,
            "RecordNotes": self._record_notes,
        }

    def _answer(self, calls: list[Call]) -> None:
        self._pipeline.answer(map(DiagnosticsQuery, calls))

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

    async def _record_notes(
        self, request: pb.RecordNotesRequest, caller: Caller, _deadline: object
    ) -> pb.RecordNotesResponse:
        # The task need not be served any more, since its answers may still have to be withdrawn.
        caller.require(request.task)
        notes = checked_notes(request, caller.name)
        if audit := self._pipeline.audit:
            audit.record_notes(notes)
        return pb.RecordNotesResponse(recorded=audit is not None)


class DiagnosticsQuery(Query):
    """A Predict or Detect request, which needs no translation."""

    _response: TaskResponse

    def __init__(self, call: Call) -> None:
        request: TaskRequest = call.request
        self.call, self.specimens, self.constraints = call, request, request.constraints
        self.task, self.pinned_version = request.task, request.version
        self.request_id = request.request_id
        self.translation_seconds = call.size_bytes * SECONDS_PER_BYTE

    def allows_trial(self) -> bool:
        return self.constraints.allow_trial

    def translate(self, version: ServedVersion) -> None:
        pass

    def task_request(self) -> TaskRequest:
        request: TaskRequest = self.call.request
        return request

    def encode(self, conclusion: Conclusion) -> None:
        if getattr(self.call.request, "packed_response", False):
            self._response = conclusion.to_packed_response()
        else:
            self._response = conclusion.to_response()

    def respond(self, answer: AnsweredCall) -> None:
        response, route = self._response, answer.route
        response.request_id, response.version = answer.request_id, answer.version.id.version
        response.model, response.route_reason = route.candidate.card.name, route.reason
        if answer.version.is_trial_only:
            response.trial = True
        write_receipt(response.receipt, answer.charge)
        self.call.respond(response)
