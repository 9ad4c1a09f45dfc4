"""The program of a shadow's process, which scores copied calls with a pipeline of its own.

Its one argument is the descriptor of its connection to the gateway. It ends when that closes.
"""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from labwatt.backends.settings import WorkSettings
from labwatt.bundle.live import Standing
from labwatt.bundle.store import Store
from labwatt.core.errors import InputError, LabwattError, OverloadedError
from labwatt.gateway.answer import AnsweredCall
from labwatt.gateway.api.diagnostics import DiagnosticsQuery
from labwatt.gateway.assembly import open_pipeline
from labwatt.gateway.kinds.kind import Conclusion, TaskRequest
from labwatt.gateway.local import LocalCall
from labwatt.gateway.pipeline import Pipeline
from labwatt.gateway.purpose import Purpose
from labwatt.gateway.shadow.mapping import RequestMapper
from labwatt.gateway.shadow.messages import (
    Assignment,
    CopiedCall,
    ShadowOutcome,
    ShadowProgress,
    ShadowStoppedError,
)
from labwatt.gateway.version import ServingPlan
from labwatt.service.logs import configure_logs
from labwatt.service.permissions import Caller
from labwatt_client.stubs import diagnostics_pb2 as pb

log = logging.getLogger("labwatt.gateway.shadow.scorer")

# An NPU has no priorities, so a shadow on it would hold up live images.
_WORK = WorkSettings(threads=1, device="CPU")


class _ShadowQuery(DiagnosticsQuery):
    """A copied call, whose answer is audited and sent nowhere."""

    call: LocalCall

    def __init__(self, request: TaskRequest, caller: Caller, specimen_count: int) -> None:
        super().__init__(LocalCall(request, caller))
        self.specimen_count = specimen_count

    def settle_purpose(self) -> None:
        self.purpose = Purpose.SHADOW

    def encode(self, conclusion: Conclusion) -> None:
        pass

    def respond(self, answer: AnsweredCall) -> None:
        self.call.outcome.set_result(None)


class _Scorer:
    """Scores batches with the version that the pipeline has loaded, and reports on each."""

    def __init__(self, pipeline: Pipeline, mapper: RequestMapper) -> None:
        self._pipeline = pipeline
        self._mapper = mapper
        self._reported_joules = 0.0

    def score(self, batch: Sequence[CopiedCall]) -> ShadowProgress:
        """Returns what became of the batch's specimens, and the energy since the last batch."""
        progress = ShadowProgress()
        queries = self._mapped(batch, progress)
        self._answer(queries)
        for query in queries:
            error = query.call.outcome.exception()
            if isinstance(error, OverloadedError):
                # The batch held more slow calls than the pipeline lets wait, so this goes alone.
                alone = _ShadowQuery(query.call.request, query.call.caller, query.specimen_count)
                self._answer([alone])
                error = alone.call.outcome.exception()
            if error:
                progress.problem = _without_data(error)
            outcome = ShadowOutcome.FAILED if error else ShadowOutcome.SCORED
            progress.specimens[outcome] += query.specimen_count
        energy = self._pipeline.accountant.status()
        progress.joules = energy.request_joules - self._reported_joules
        progress.energy_source, self._reported_joules = energy.source, energy.request_joules
        return progress

    def _mapped(self, batch: Sequence[CopiedCall], progress: ShadowProgress) -> list[_ShadowQuery]:
        """Returns the calls in the candidate's terms, and counts any specimens left out."""
        queries = []
        for request_id, caller_name, specimens, message_class, message in batch:
            request: TaskRequest = getattr(pb, message_class).FromString(message)
            request.request_id, request.version = request_id, ""
            if isinstance(request, pb.PredictRequest):
                request.explain = False
                if left_out := self._mapper.rewrite(request):
                    progress.specimens[ShadowOutcome.UNMAPPABLE] += len(left_out)
                    progress.problem = left_out[-1]
                    specimens -= len(left_out)
            if specimens:
                queries.append(_ShadowQuery(request, Caller(name=caller_name), specimens))
        return queries

    def _answer(self, queries: Sequence[_ShadowQuery]) -> None:
        self._pipeline.answer(queries)
        wait([query.call.outcome for query in queries])


def _without_data(error: BaseException) -> str:
    """Describes an error. The message about a bad request may quote it, and so is left out."""
    if isinstance(error, InputError):
        return "It does not take some requests that the live version does: compare their fields."
    return str(error)


async def _serve(gateway: Connection) -> None:
    assignment: Assignment = gateway.recv()
    store, live = Store(assignment.store_root), assignment.live
    plan = ServingPlan.read(store, live.task, assignment.version)
    mapper = RequestMapper(
        store.bundle(live.task, live.version).manifest.spec,
        store.bundle(live.task, assignment.version).manifest.spec,
    )
    with open_pipeline(store, _WORK, assignment.audit, assignment.energy) as pipeline:
        # To this pipeline the candidate is the live version, so no call needs a trial.
        await pipeline.catalog.update(replace(plan, standing=Standing.LIVE))
        scorer = _Scorer(pipeline, mapper)
        progress = scorer.score([])
        progress.problem = " ".join(pipeline.catalog.problems[live.task]) or None
        gateway.send(progress)
        # The event loop was only needed for loading, so it does no harm to block it.
        while True:
            gateway.send(scorer.score(gateway.recv()))


def _main() -> None:
    configure_logs("shadow")
    # This pipeline's lines about live versions and failed calls would be taken for the gateway's.
    logging.getLogger("labwatt").setLevel(logging.ERROR)
    # Leaving by an exception closes the audit file between two lines, and never within one.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    gateway = Connection(int(sys.argv[1]))
    status = 0
    try:
        asyncio.run(_serve(gateway))
    except (SystemExit, EOFError, ConnectionError):
        pass
    except LabwattError as error:
        with suppress(ConnectionError):
            gateway.send(ShadowStoppedError(str(error)))
    except Exception:
        log.exception("The shadow failed")
        status = 1
    # Python's own exit would wait for a model that is still running.
    os._exit(status)


if __name__ == "__main__":
    _main()
