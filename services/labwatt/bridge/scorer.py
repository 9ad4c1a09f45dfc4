"""Judges the accessions that are due, asks the gateway, and queues what the LIS is owed."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import grpc

from labwatt.bridge.cases import Case
from labwatt.bridge.config import Config, Rule
from labwatt.bridge.inbox import Inbox, Pending
from labwatt.bridge.inputs import strangers
from labwatt.bridge.outbox import Outbox, Outgoing
from labwatt.bridge.replies import Answer, new_control_id, result_message
from labwatt.bridge.verdicts import (
    GATEWAY_AWAY,
    OUTDATED_GRACE_SECONDS,
    Step,
    Verdict,
    judge,
    owed,
)
from labwatt_client import CallError, Client, pb, predict_request, specimen

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
# Waiting would not mend these, and would hold up every specimen behind.
_FAULTS_OF_ONE_SPECIMEN = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.INTERNAL)


class Scorer:
    """Used from one thread."""

    def __init__(
        self, config: Config, inbox: Inbox, outbox: Outbox, gateway: Callable[[], Client]
    ) -> None:
        self._config = config
        self._inbox = inbox
        self._outbox = outbox
        self._gateway = gateway
        self._away_until = dict.fromkeys(config.tasks, 0.0)
        # By task: why the last attempt failed.
        self.problems: dict[str, str] = {}
        # By task and kind.
        self.answers = Counter[tuple[str, str]]()

    def settle_next(self) -> list[Verdict]:
        """What it made of each case of one accession. Empty when none is due."""
        reachable = [task for task in self._config.tasks if self._is_reachable(task)]
        pending = self._inbox.next(self._config.tasks, reachable, time.time())
        if pending is None:
            return []
        rule, task, now = (
            self._config.tasks[pending.task],
            self._describe(pending.task),
            time.time(),
        )
        cases, verdicts, answers = list(pending.cases), [], {}
        in_trial = self._config.destination is None
        for position, case in enumerate(pending.cases):
            verdict, response = judge(pending.cases, case, rule, task, now), None
            if verdict.step is Step.SCORE and task:
                verdict, response = self._score(case, verdict, rule, task)
            verdicts.append(verdict)
            never_heard = case.told and case.told.in_trial and not in_trial
            heard = replace(case, told=None) if never_heard else case
            if told := owed(heard, verdict, now):
                answers[position] = Answer(heard, told.kind, verdict.reason, response)
                cases[position] = replace(case, told=replace(told, in_trial=in_trial))
            elif verdict.step is Step.KEEP and case.told:
                cases[position] = replace(case, told=replace(case.told, as_of=case.changed_at))

        looks = (_next_look(*pair, now) for pair in zip(cases, verdicts, strict=True))
        due, away = min(filter(None, looks), default=None), GATEWAY_AWAY in verdicts
        with self._inbox.settling(pending, tuple(cases), due, away) as sql:
            if sql is None:
                return verdicts
            for position, answer in answers.items():
                self._outbox.add(sql, pending, position, answer, self._write(pending, answer), now)
                self.answers[pending.task, answer.kind] += 1
        return verdicts

    def _describe(self, name: str) -> pb.Task | None:
        """None while the gateway cannot answer the task as it is configured."""
        if not self._is_reachable(name):
            return None
        try:
            task = self._gateway().task(name)
        except CallError as error:
            problem = str(error)
        else:
            if task.kind != "table":
                problem = f"{name} does not take a table, so HL7 cannot feed it."
            elif unknown := strangers(self._config.tasks[name], task):
                problem = f"{name} has no field {', '.join(unknown)}: correct the configuration."
            else:
                return task
        self._note_away(name, problem)
        return None

    def _score(
        self, case: Case, verdict: Verdict, rule: Rule, task: pb.Task
    ) -> tuple[Verdict, pb.PredictResponse | None]:
        assert case.echo is not None
        sent = specimen(case.echo.order.text(3), verdict.values)
        request = predict_request(
            task.name, [sent], rule.routing.constraints(), version=task.version
        )
        try:
            response = self._gateway().predict(request)
        except CallError as error:
            if error.from_server and error.code in _FAULTS_OF_ONE_SPECIMEN:
                return replace(verdict, step=Step.REFUSE, reason=str(error)), None
            self._note_away(task.name, str(error))
            return GATEWAY_AWAY, None
        if self.problems.pop(task.name, None):
            log.info("Scoring again", extra={"task": task.name})
        if (result := response.results[0]).HasField("refusal"):
            return replace(verdict, step=Step.REFUSE, reason=result.refusal.message), None
        return verdict, response

    def _write(self, pending: Pending, answer: Answer) -> Outgoing:
        control_id = new_control_id()
        if self._config.destination is None:
            return Outgoing(control_id, None)
        rule = self._config.tasks[pending.task]
        message = result_message(answer, pending.task, rule, control_id, time.time())
        return Outgoing(control_id, message)

    def _is_reachable(self, task: str) -> bool:
        return time.monotonic() >= self._away_until[task]

    def _note_away(self, task: str, problem: str) -> None:
        if self.problems.get(task) != problem:
            log.error("Specimens wait for the gateway", extra={"task": task, "problem": problem})
        self.problems[task] = problem
        self._away_until[task] = time.monotonic() + _RETRY_SECONDS


def _next_look(case: Case, verdict: Verdict, now: float) -> float | None:
    """When a panel times out, or a prediction that cannot be replaced must be withdrawn."""
    outdated = case.changed_at + OUTDATED_GRACE_SECONDS
    if verdict.step is Step.RETRY and case.told and outdated > now:
        return outdated
    return verdict.until
