"""Decides on the accessions that are due, has the gateway score them, and queues the answers."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import grpc

from labwatt.bridge.cases import Case
from labwatt.bridge.clock import Clock
from labwatt.bridge.config import Config, TaskMapping
from labwatt.bridge.decisions import (
    GATEWAY_UNAVAILABLE,
    OUTDATED_GRACE_SECONDS,
    Action,
    Decision,
    answer_due,
    decide,
)
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.live_task import LiveTask
from labwatt.bridge.outbox import OutboundMessage, Outbox
from labwatt.bridge.replies import LisAnswer, new_control_id, result_message
from labwatt.bridge.stored_accessions import StoredAccession
from labwatt.bridge.traces import traced_predict
from labwatt.core.errors import InputError
from labwatt_client import CallError, Client, pb, predict_request, specimen

if TYPE_CHECKING:
    from labwatt.service.tracing.tracer import Tracer

log = logging.getLogger(__name__)

# No panel comes near this. A request that is too large for the gateway, or for a proxy before it,
# fails as an overload does, and would be tried again for ever ahead of the task's other specimens.
MAX_SPECIMEN_BYTES = 1 << 20
_RETRY_SECONDS = 2
# Retrying would not help with these errors, and would hold up every specimen behind this one.
_ERRORS_OF_ONE_SPECIMEN = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.INTERNAL)


class Scorer:
    """Moves accessions from the inbox to the outbox. Only one thread may use it."""

    def __init__(
        self,
        config: Config,
        inbox: Inbox,
        outbox: Outbox,
        gateway: Callable[[], Client],
        clock: Clock,
        purpose: pb.Purpose.ValueType = pb.PURPOSE_UNSPECIFIED,
        tracer: "Tracer | None" = None,
    ) -> None:
        self._tracer = tracer
        self._config = config
        self._purpose = purpose
        self._inbox = inbox
        self._outbox = outbox
        self._gateway = gateway
        self._clock = clock
        self._retry_at = dict.fromkeys(config.tasks, 0.0)
        # Checking a mapping takes time, so it is done again only when a task changes.
        self._live_tasks: dict[str, LiveTask] = {}
        # For each task that the gateway is not answering, this says why.
        self.problems: dict[str, str] = {}
        # This counts the answers that were made, by task and kind.
        self.answers = Counter[tuple[str, str]]()

    def process_next(self) -> list[Decision]:
        """Handles one accession, and returns the decision on each of its cases.

        The list is empty if no accession is due.
        """
        reachable = [task for task in self._config.tasks if self._is_reachable(task)]
        stored = self._inbox.next(self._config.tasks, reachable, self._clock.now())
        if stored is None:
            return []
        mapping = self._config.tasks[stored.task]
        task = self._describe(stored.task)
        mapper, flags = (task.mapper, task.flags) if task else (None, {})
        now = self._clock.now()
        cases, decisions, answers = list(stored.cases), [], {}
        in_trial = self._config.destination is None
        for position, case in enumerate(stored.cases):
            decision, response = decide(stored.cases, case, mapping, mapper, now), None
            if decision.action is Action.SCORE and task:
                decision, response = self._score(case, decision, mapping, task.description)
            decisions.append(decision)
            # The LIS never received an answer from a silent trial that has since ended.
            never_sent = case.told and case.told.in_trial and not in_trial
            known_to_lis = replace(case, told=None) if never_sent else case
            if told := answer_due(known_to_lis, decision, now):
                answers[position] = LisAnswer(
                    known_to_lis, told.kind, decision.reason, response, decision.translations, flags
                )
                cases[position] = replace(case, told=replace(told, in_trial=in_trial))
            elif decision.action is Action.KEEP and case.told:
                cases[position] = replace(case, told=replace(case.told, as_of=case.changed_at))

        due_times = [_next_due(*pair, now) for pair in zip(cases, decisions, strict=True)]
        due = min(filter(None, due_times), default=None)
        awaits_gateway = GATEWAY_UNAVAILABLE in decisions
        with self._inbox.storing_decision(stored, tuple(cases), due, awaits_gateway) as sql:
            if sql is None:
                return decisions
            for position, answer in answers.items():
                self._outbox.add(sql, stored, position, answer, self._write(stored, answer), now)
                self.answers[stored.task, answer.kind] += 1
        return decisions

    def _describe(self, name: str) -> LiveTask | None:
        """Returns a task's live version, or None while it cannot be used."""
        if not self._is_reachable(name):
            return None
        try:
            description, known = self._gateway().task(name), self._live_tasks.get(name)
            if known is None or known.description != description:
                self._live_tasks[name] = LiveTask(description, self._config.tasks[name])
        except (CallError, InputError) as error:
            self._note_unavailable(name, str(error))
            return None
        return self._live_tasks[name]

    def _score(
        self, case: Case, decision: Decision, mapping: TaskMapping, task: pb.Task
    ) -> tuple[Decision, pb.PredictResponse | None]:
        """Calls the gateway, and returns the new decision with the response of a prediction."""
        assert case.echo is not None
        sent = specimen(case.echo.order.text(3), decision.values)
        if sent.ByteSize() > MAX_SPECIMEN_BYTES:
            reason = (
                f"The results hold over {MAX_SPECIMEN_BYTES >> 20} MiB of text, so they cannot be "
                "scored: check OBX-5, and send a correction."
            )
            return replace(decision, action=Action.REFUSE, reason=reason), None
        request = predict_request(
            task.name, [sent], mapping.routing.constraints(), version=task.version
        )
        request.constraints.purpose = self._purpose
        try:
            response = traced_predict(self._tracer, self._gateway(), request)
        except CallError as error:
            if error.from_server and error.code in _ERRORS_OF_ONE_SPECIMEN:
                return replace(decision, action=Action.REFUSE, reason=str(error)), None
            self._note_unavailable(task.name, str(error))
            return GATEWAY_UNAVAILABLE, None
        if self.problems.pop(task.name, None):
            log.info("Scoring again", extra={"task": task.name})
        result = response.results[0]
        if result.HasField("refusal"):
            return replace(decision, action=Action.REFUSE, reason=result.refusal.message), None
        return decision, response

    def _write(self, stored: StoredAccession, answer: LisAnswer) -> OutboundMessage:
        control_id = new_control_id()
        if self._config.destination is None:
            return OutboundMessage(control_id, None)
        message = result_message(answer, stored.task, self._config, control_id, self._clock.now())
        return OutboundMessage(control_id, message)

    def _is_reachable(self, task: str) -> bool:
        return self._clock.monotonic() >= self._retry_at[task]

    def _note_unavailable(self, task: str, problem: str) -> None:
        if self.problems.get(task) != problem:
            log.error("Specimens wait for the gateway", extra={"task": task, "problem": problem})
        self.problems[task] = problem
        self._retry_at[task] = self._clock.monotonic() + _RETRY_SECONDS


def _next_due(case: Case, decision: Decision, now: float) -> float | None:
    """Returns when a panel times out, or a prediction that cannot be replaced must be withdrawn."""
    outdated = case.changed_at + OUTDATED_GRACE_SECONDS
    if decision.action is Action.RETRY and case.told and outdated > now:
        return outdated
    return decision.until
