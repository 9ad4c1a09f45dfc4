"""Confirms the inputs of an audited answer, and works the answer out again."""

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from labwatt.backends.formats import load_runtime
from labwatt.backends.runtime import Output
from labwatt.bundle.store import Store
from labwatt.core.errors import InputError
from labwatt.gateway.audit.keys import Keyring
from labwatt.gateway.audit.records import AuditedAnswer
from labwatt.gateway.kinds.kind import Reading, TaskKind, TaskRequest
from labwatt.gateway.kinds.registry import kind_for

# An accelerator's half precision aside, a replay is exact to far better than this.
_SCORE_TOLERANCE = 1e-4
# A digest is of the inputs as they were read, and a release may correct how something is read.
_EARLIER_READING = (
    "Or else the earlier release that made this record read a value otherwise than today's does: "
    "replay it with that release to be sure."
)
_EARLIER_CHECKS = (
    "The earlier release that made this record had other checks, and may have refused the specimen "
    "or left out a reading: replay it with that release to be sure."
)


class ReplayVerdict(StrEnum):
    """What a replay can show."""

    REPRODUCED = "inputs confirmed, answer reproduced"
    OTHER_ANSWER = "inputs confirmed, but the answer is NOT reproduced"
    REFUSED_TODAY = "inputs confirmed, but today's checks refuse this specimen"
    UNREADABLE_TODAY = "today's checks refuse these inputs before they can be compared"
    OTHER_INPUTS = "these are NOT the inputs that were sent"
    TAMPERED = "the record is NOT as it was written"
    NOT_CHECKED = "could not be checked"


class Finding(NamedTuple):
    """A verdict, with a sentence that explains it where one is needed."""

    verdict: ReplayVerdict
    reason: str | None = None


class Replay:
    """Replays one answer with its own key, bundle and model, whatever is live today."""

    def __init__(self, answer: AuditedAnswer, store: Store, keys: Keyring) -> None:
        if answer.key_id not in keys:
            raise InputError(
                f"The record was made with another key ({answer.key_id}): "
                "add that key with --audit-key-file."
            )
        self.bundle = store.bundle(answer.task, answer.version)
        if self.bundle.id.sha256 != answer.bundle_sha256:
            raise InputError(
                f"{self.bundle.folder} is not the bundle that answered: name the store that was "
                "served at the time."
            )
        self._answer = answer
        self._key = keys[answer.key_id]
        self.kind = kind_for(self.bundle.manifest.spec)

    def check(self, requests: Iterable[TaskRequest]) -> Finding:
        """Judges the answer. Each request holds one specimen that may be the one that was sent."""
        answer, finding = self._answer, Finding(ReplayVerdict.OTHER_INPUTS)
        if not answer.chained:
            finding = Finding(ReplayVerdict.OTHER_INPUTS, _EARLIER_READING)
        for request in requests:
            reading = self.kind.read(request)
            if self._is_digested(request, reading):
                return self._answer_again(request, reading)
            # A specimen that cannot be read is digested as sent, and so matches no answered one.
            is_unread = reading.fingerprints[0] == self.kind.unread_fingerprint(request)
            refusal = reading.findings.refusals.get(0)
            if is_unread and refusal and not answer.refusal and reading.ids[0] == answer.id:
                finding = Finding(ReplayVerdict.UNREADABLE_TODAY, refusal.message)
        return finding

    def _is_digested(self, request: TaskRequest, reading: Reading) -> bool:
        answer, fingerprints = self._answer, [reading.fingerprints[0]]
        if not answer.chained:
            # That release may have been unable to read a specimen that today's can.
            if as_sent := self.kind.unread_fingerprint(request):
                fingerprints.append(as_sent)
            fingerprints += self.kind.format_1_fingerprints(request)
        return any(
            self._key.digests(answer.request_id, [each], answer.position) == [answer.digest]
            for each in fingerprints
        )

    def _answer_again(self, request: TaskRequest, reading: Reading) -> Finding:
        answer = self._answer
        if self._gives_same_answer(self.kind, reading):
            return Finding(ReplayVerdict.REPRODUCED)
        refusal = None if answer.refusal else reading.findings.refusals.get(0)
        if not answer.chained:
            earlier = self.kind.with_format_1_checks()
            if self._gives_same_answer(earlier, earlier.read(request)):
                today = f"refuse it: {refusal}" if refusal else "leave out a reading."
                return Finding(ReplayVerdict.REPRODUCED, f"Today's checks would {today}")
        if refusal:
            return Finding(ReplayVerdict.REFUSED_TODAY, refusal.message)
        return Finding(ReplayVerdict.OTHER_ANSWER, None if answer.chained else _EARLIER_CHECKS)

    def _gives_same_answer(self, kind: TaskKind, reading: Reading) -> bool:
        answer = self._answer
        model = self.bundle.model(answer.model)
        runtime = load_runtime(model, self.bundle.manifest.spec)
        output = runtime.run(reading.tensors) if reading.tensors else Output({})
        reading.findings.refusals |= output.refusals
        again = kind.conclude(reading, output, model.card)
        return (
            (0 in reading.findings.refusals) == bool(answer.refusal)
            and again.labels[0] == answer.label
            and again.cutoff == answer.cutoff
            and math.isclose(again.scores[0] or 0, answer.score or 0, abs_tol=_SCORE_TOLERANCE)
        )
