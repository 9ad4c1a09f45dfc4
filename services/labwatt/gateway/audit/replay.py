"""Confirms the inputs of an audited answer, and works the answer out again."""

import math
from collections.abc import Iterable
from enum import StrEnum

from labwatt.backends.runtime import Output, load_runtime
from labwatt.bundle.store import Store
from labwatt.errors import InputError
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.records import AuditedAnswer
from labwatt.gateway.kinds.kind import Reading, Request
from labwatt.gateway.kinds.registry import kind_for

# An accelerator's half precision aside, a replay is exact to far better than this.
_SCORE_TOLERANCE = 1e-4


class Verdict(StrEnum):
    REPRODUCED = "inputs confirmed, answer reproduced"
    OTHER_ANSWER = "inputs confirmed, but the answer is NOT reproduced"
    OTHER_INPUTS = "these are NOT the inputs that were sent"


class Replay:
    """With the very bundle and model that answered, whatever is live or allowed today."""

    def __init__(self, answer: AuditedAnswer, store: Store, key: DigestKey) -> None:
        if key.id != answer.key_id:
            raise InputError("The record has another key: give the gateway's --audit-key-file.")
        self.bundle = store.bundle(answer.task, answer.version)
        if self.bundle.id.sha256 != answer.bundle_sha256:
            raise InputError(
                f"{self.bundle.folder} is not the bundle that answered: name the store that was "
                "served at the time."
            )
        self._answer = answer
        self._key = key
        self.kind = kind_for(self.bundle.manifest.spec)

    def verdict(self, requests: Iterable[Request]) -> Verdict:
        """Each request holds one specimen that may be the one that was sent."""
        answer = self._answer
        for request in requests:
            reading = self.kind.read(request)
            digests = self._key.digests(answer.request_id, reading.fingerprints, answer.position)
            if digests == [answer.digest]:
                same = self._gives_same_answer(request, reading)
                return Verdict.REPRODUCED if same else Verdict.OTHER_ANSWER
        return Verdict.OTHER_INPUTS

    def _gives_same_answer(self, request: Request, reading: Reading) -> bool:
        model = self.bundle.model(self._answer.model)
        runtime = load_runtime(model, self.bundle.manifest.spec)
        output = runtime.run(reading.tensors) if reading.tensors else Output({})
        reading.findings.refusals |= output.refusals
        again = self.kind.conclude(request, reading, output, model.card)
        scores = again.scores[0] or 0, self._answer.score or 0
        close = math.isclose(*scores, abs_tol=_SCORE_TOLERANCE)
        return close and again.labels[0] == self._answer.label
