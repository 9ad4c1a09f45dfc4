"""Gives each call a trace of its own, even when it is answered in a group.

A span holds only what is listed here. None of it is a lab value, a result or a specimen's id.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from labwatt.backends.backend import JobResult
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.group import Group
from labwatt.gateway.query import Query
from labwatt.gateway.timing import seconds_by_stage

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer


class CallTraces:
    """Keeps a span for each sampled call, and a child of it while a backend has the call."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer

    def begin(self, query: Query) -> None:
        """Begins a call's span, within its caller's trace if it names one."""
        call = query.call
        span = self._tracer.begin_answer(
            call.method_name,
            call.received_at,
            call.header("traceparent"),
            call.header("tracestate"),
        )
        if span.is_sampled:
            query.span = span

    def begin_job(self, group: Group) -> list[str]:
        """Notes that a group goes to its backend, and returns the parents for its spans."""
        traceparents = []
        for query in group.queries:
            if query.span:
                # A job that is still open has failed, and the call is being tried again.
                _end_job(query, "RETRIED")
                query.job_span = query.span.begin_call(f"backend {group.model.card.backend}")
                traceparents.append(query.job_span.traceparent())
        return traceparents

    def end_job(self, group: Group) -> None:
        """Notes that the backend has given the group's result."""
        for query in group.queries:
            _end_job(query)

    def end(
        self, group: Group, result: JobResult, answers: Sequence[AnsweredCall], audited_at: float
    ) -> None:
        """Ends the spans of a group that has been answered."""
        for query, answer in zip(group.queries, answers, strict=True):
            if not query.span:
                continue
            attributes: dict[str, str | int | float] = {
                "labwatt.request_id": answer.request_id,
                "labwatt.caller": answer.caller,
                "labwatt.task": query.task,
                "labwatt.version": answer.version.id.version,
                "labwatt.model": group.model.name,
                "labwatt.specimens": len(answer.conclusion.labels),
                "labwatt.group_calls": len(answers),
                "labwatt.joules": answer.charge.joules,
                "labwatt.energy_source": answer.charge.source,
            }
            for stage, seconds in seconds_by_stage(query, group, result, audited_at).items():
                attributes[f"labwatt.seconds.{stage}"] = seconds
            query.span.end(attributes)

    def fail(self, query: Query, request_id: str, task: str, reason: str) -> None:
        """Ends the span of a call that failed."""
        if query.span:
            _end_job(query, reason)
            query.span.end({"labwatt.request_id": request_id, "labwatt.task": task}, reason)


def _end_job(query: Query, failure: str = "") -> None:
    if query.job_span:
        query.job_span.end({}, failure)
