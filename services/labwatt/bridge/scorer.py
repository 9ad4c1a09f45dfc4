"""Decides on the accessions that are due, has the gateway score them, and queues the answers."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import grpc

from labwatt.bridge.answer_notes import note_on, notes_on_discarded
from labwatt.bridge.cases import FORGOTTEN_PREDICTION, AnswerKind, Case
from labwatt.bridge.causes import Cause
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
from labwatt.bridge.filing import under_doubted_orders
from labwatt.bridge.inbox import Inbox
from labwatt.bridge.live_task import LiveTask
from labwatt.bridge.notes import keep_note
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
_HELD = Decision(Action.RETRY, "The queue was restored, and waits for --resume.")
_FILED_ELSEWHERE = "This specimen's answer is filed under another of its orders."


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
        self._purpose = purpose
        self._inbox = inbox
        self._outbox = outbox
        self._gateway = gateway
        self._clock = clock
        # While this is set, nothing is scored, and no answer is made but a laboratory's retraction.
        self.is_held = False
        # This counts the answers that were made, by task, kind and cause.
        self.answers = Counter[tuple[str, AnswerKind, Cause | None]]()
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Uses this configuration from now on."""
        self.config = config
        self._retry_at = dict.fromkeys(config.tasks, 0.0)
        # Checking a mapping takes time, so it is done again only when a task changes.
        self._live_tasks: dict[str, LiveTask] = {}
        # For each task that the gateway is not answering, this says why.
        self.problems: dict[str, str] = {}

    def process_next(self) -> list[Decision]:
        """Handles one accession, and returns the decision on each of its cases.

        The list is empty if no accession is due.
        """
        reachable = [task for task in self.config.tasks if self._is_reachable(task)]
        stored = self._inbox.next(self.config.tasks, reachable, self._clock.now())
        if stored is None:
            return []
        mapping = self.config.tasks[stored.task]
        task = self._describe(stored.task)
        mapper, flags = (task.mapper, task.flags) if task else (None, {})
        now = self._clock.now()
        cases, decisions = list(stored.cases), []
        # Each answer comes with the position of its case, and with its cause.
        answers: list[tuple[int, LisAnswer, Cause | None]] = []
        in_trial = self.config.destination is None
        for position, case in enumerate(stored.cases):
            if case.doubted_orders:
                for elsewhere in under_doubted_orders(case):
                    withdrawal = LisAnswer(elsewhere, AnswerKind.WITHDRAWAL, _FILED_ELSEWHERE, None)
                    answers.append((position, withdrawal, Cause.POOLING))
                cases[position] = case = _without_doubted_orders(case)
            decision, response = decide(stored.cases, case, mapping, mapper, now), None
            if decision.action is Action.SCORE and task:
                decision, response = self._score(case, decision, mapping, task.description)
            if self.is_held and decision.action not in (Action.RETRACT, Action.KEEP):
                decisions.append(_HELD)
                cases[position] = _doubting_its_prediction(case)
                continue
            decisions.append(decision)
            # The LIS never received an answer from a silent trial that has since ended.
            never_sent = case.told and case.told.in_trial and not in_trial
            known_to_lis = replace(case, told=None) if never_sent else case
            if told := answer_due(known_to_lis, decision, now):
                answer = LisAnswer(
                    known_to_lis,
                    told.kind,
                    decision.reason,
                    response,
                    decision.translations,
                    flags,
                    decision.request_id,
                )
                answers.append((position, answer, decision.cause))
                cases[position] = replace(case, told=replace(told, in_trial=in_trial))
            elif decision.action is Action.KEEP and case.told:
                cases[position] = replace(case, told=replace(case.told, as_of=case.changed_at))

        due_times = [_next_due(*pair, now) for pair in zip(cases, decisions, strict=True)]
        due = min(filter(None, due_times), default=None)
        awaits_gateway = GATEWAY_UNAVAILABLE in decisions or _HELD in decisions
        waits_for = self._waits_for(stored.task, decisions)
        with self._inbox.storing_decision(stored, tuple(cases), due, awaits_gateway, waits_for) as (
            sql,
            is_stored,
        ):
            if not is_stored:
                for discarded in notes_on_discarded(stored.cases, decisions, now):
                    keep_note(sql, stored.key, stored.task, discarded)
                return decisions
            for position, answer, cause in answers:
                self._outbox.add(sql, stored, position, answer, self._write(stored, answer), now)
                others = (*cases[:position], *cases[position + 1 :])
                if note := note_on(answer, cause, others, self._inbox.started, now):
                    keep_note(sql, stored.key, stored.task, note)
        for _, answer, cause in answers:
            self.answers[stored.task, answer.kind, cause] += 1
        return decisions

    def _waits_for(self, task: str, decisions: list[Decision]) -> str:
        """Returns what `--status` says that an accession waits for."""
        if GATEWAY_UNAVAILABLE in decisions:
            return self.problems.get(task, "")
        waits = [each for each in decisions if each.action in (Action.WAIT, Action.RETRY)]
        return " ".join(each.reason for each in waits)

    def _describe(self, name: str) -> LiveTask | None:
        """Returns a task's live version, or None while it cannot be used."""
        if not self._is_reachable(name):
            return None
        try:
            description, known = self._gateway().task(name), self._live_tasks.get(name)
            if known is None or known.description != description:
                self._live_tasks[name] = LiveTask(description, self.config.tasks[name])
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
            return _refused(decision, reason, Cause.UNUSABLE_VALUE), None
        request = predict_request(
            task.name, [sent], mapping.routing.constraints(), version=task.version
        )
        request.constraints.purpose = self._purpose
        try:
            response = traced_predict(self._tracer, self._gateway(), request)
        except CallError as error:
            if error.from_server and error.code in _ERRORS_OF_ONE_SPECIMEN:
                return _refused(decision, str(error), Cause.GATEWAY_ERROR), None
            self._note_unavailable(task.name, str(error))
            return GATEWAY_UNAVAILABLE, None
        if self.problems.pop(task.name, None):
            log.info("Scoring again", extra={"task": task.name})
        result, decision = response.results[0], replace(decision, request_id=response.request_id)
        if result.HasField("refusal"):
            return _refused(decision, result.refusal.message, Cause.GATEWAY_REFUSAL), None
        return decision, response

    def _write(self, stored: StoredAccession, answer: LisAnswer) -> OutboundMessage:
        control_id = new_control_id()
        if self.config.destination is None:
            return OutboundMessage(control_id, None)
        message = result_message(answer, stored.task, self.config, control_id, self._clock.now())
        return OutboundMessage(control_id, message)

    def _is_reachable(self, task: str) -> bool:
        return not self.is_held and self._clock.monotonic() >= self._retry_at[task]

    def _note_unavailable(self, task: str, problem: str) -> None:
        if self.problems.get(task) != problem:
            log.error("Specimens wait for the gateway", extra={"task": task, "problem": problem})
        self.problems[task] = problem
        self._retry_at[task] = self._clock.monotonic() + _RETRY_SECONDS


def _without_doubted_orders(case: Case) -> Case:
    """Returns a case whose doubted orders have been sent their withdrawals.

    Those stop any prediction of the case that is still queued, so that must be made again.
    """
    told = case.told
    if told and told.kind is AnswerKind.PREDICTION:
        told = replace(told, digest="")
    return replace(case, told=told, doubted_orders=())


def _doubting_its_prediction(case: Case) -> Case:
    """Returns a restored case that is to be answered again if it has changed.

    Its values may be back at those of the backup, while the LIS has an answer from in between.
    """
    told = case.told
    if told is None and case.filed_under:
        # The rest of the pool may have been retracted by a message that did not name the specimen.
        return replace(case, told=FORGOTTEN_PREDICTION)
    if told and told.kind is AnswerKind.PREDICTION and told.as_of < case.changed_at:
        return replace(case, told=replace(told, digest=""))
    return case


def _refused(decision: Decision, reason: str, cause: Cause) -> Decision:
    return replace(decision, action=Action.REFUSE, reason=reason, cause=cause)


def _next_due(case: Case, decision: Decision, now: float) -> float | None:
    """Returns when a panel times out, or a prediction that cannot be replaced must be withdrawn."""
    outdated = case.changed_at + OUTDATED_GRACE_SECONDS
    if decision == GATEWAY_UNAVAILABLE and case.told and outdated > now:
        return outdated
    return decision.until
