"""A run's figures. Their names are the keys of `--json`."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.record import Record
from labwatt.energy.charge import ESTIMATE
from labwatt_loadtest.counters import EnergySpent
from labwatt_loadtest.log import NOT_SENT, RequestLog
from labwatt_loadtest.plan import MAX_IN_FLIGHT, Plan

# Python can use one core. Past this share of it, requests queue inside the generator.
_BUSY_GENERATOR_CORES = 0.85
_NOTICEABLE_LATENESS_SECONDS = 0.005
_RECEIPTS_TOLERANCE = 0.2


class LoadResult(Record):
    """The figures of one run. One that could not be measured is None, never 0."""

    task: str
    load: Plan
    seconds: float
    # This counts both answered and failed requests.
    requests: int
    errors: int
    errors_by_status: dict[str, int]
    specimens: int
    refusals: int
    # This counts the answers by the model that gave them.
    models: dict[str, int]

    # The figures from here on cover only the requests that were answered.
    requests_per_second: float
    specimens_per_second: float
    latency_p50_seconds: float | None
    latency_p90_seconds: float | None
    latency_p99_seconds: float | None
    latency_max_seconds: float | None

    energy_source: str
    joules_per_request: float | None
    joules_per_request_with_idle: float | None
    joules_per_specimen: float | None
    joules_per_specimen_with_idle: float | None
    receipt_joules_per_request: float | None
    model_joules_per_request: float | None
    server_cpu_seconds_per_request: float | None

    generator_cores: float
    generator_was_bottleneck: bool
    # These sentences say what a reader must know before trusting the figures.
    notes: list[str]

    @property
    def name(self) -> str:
        """The names of the models that answered, as a label for the run."""
        return " + ".join(self.models) or "no answers"


@dataclass(frozen=True)
class LoadRun:
    """A run's figures, and the timings that they were worked out from."""

    result: LoadResult
    log: RequestLog


def summarise(
    task: str,
    plan: Plan,
    log: RequestLog,
    seconds: float,
    cpu_seconds: float,
    spent: EnergySpent | None,
) -> LoadResult:
    """Returns a run's figures. `cpu_seconds` is the generator's own CPU time."""
    answers = len(log.latency_seconds)
    p50, p90, p99, slowest = (
        np.percentile(log.latency_seconds, [50, 90, 99, 100]).tolist() if answers else [None] * 4
    )
    joules = spent.joules if spent else None
    with_idle = spent.joules + spent.idle_joules if spent else None
    sources = log.sources | (spent.sources if spent else set())
    bottleneck = _generator_note(log, cpu_seconds / seconds)
    notes = [bottleneck, *_load_notes(log), *_energy_notes(log, spent, sources)]
    return LoadResult(
        task=task,
        load=plan,
        seconds=seconds,
        requests=answers + log.errors.total(),
        errors=log.errors.total(),
        errors_by_status=dict(log.errors.most_common()),
        specimens=log.specimens,
        refusals=log.refusals,
        models=dict(log.models.most_common()),
        requests_per_second=answers / seconds,
        specimens_per_second=log.specimens / seconds,
        latency_p50_seconds=p50,
        latency_p90_seconds=p90,
        latency_p99_seconds=p99,
        latency_max_seconds=slowest,
        energy_source=ESTIMATE if ESTIMATE in sources else "+".join(sorted(sources)) or ESTIMATE,
        joules_per_request=_per(joules, answers),
        joules_per_request_with_idle=_per(with_idle, answers),
        joules_per_specimen=_per(joules, log.specimens),
        joules_per_specimen_with_idle=_per(with_idle, log.specimens),
        receipt_joules_per_request=_per(log.receipt_joules, answers),
        model_joules_per_request=_per(log.model_joules, answers),
        server_cpu_seconds_per_request=_per(spent.cpu_seconds if spent else None, answers),
        generator_cores=cpu_seconds / seconds,
        generator_was_bottleneck=bool(bottleneck),
        notes=[note for note in notes if note],
    )


def _per(total: float | None, count: int) -> float | None:
    return total / count if total is not None and count else None


def _generator_note(log: RequestLog, cores: float) -> str:
    """Returns a sentence if the generator limited the run, or else an empty string."""
    if cores >= _BUSY_GENERATOR_CORES:
        return (
            f"The generator was the bottleneck, at {cores:.0%} of the one core that it can use: "
            "the server may be faster than this. Run several generators, or use --batch."
        )
    if log.reached_max_in_flight or not log.lateness_seconds or not log.latency_seconds:
        return ""
    late, slow = (np.percentile(each, 99) for each in (log.lateness_seconds, log.latency_seconds))
    if log.errors[NOT_SENT] or late > max(_NOTICEABLE_LATENESS_SECONDS, slow / 2):
        return (
            f"The generator was the bottleneck: 1% of requests left over {late * 1e3:.0f} ms late, "
            "which the latencies include. Give it a core or a machine of its own."
        )
    return ""


def _load_notes(log: RequestLog) -> list[str]:
    notes = []
    if log.reached_max_in_flight:
        notes.append(
            f"The server fell {MAX_IN_FLIGHT:,} requests behind: it cannot sustain this rate."
        )
    if log.refusals > log.specimens / 2:
        notes.append(
            f"{log.refusals / log.specimens:.0%} of specimens were refused, which costs less than "
            "scoring them: `labwatt predict` or `labwatt detect` says why."
        )
    return notes


def _energy_notes(log: RequestLog, spent: EnergySpent | None, sources: set[str]) -> list[str]:
    if spent is None:
        return [
            "A server process started or stopped during the run, so the counters do not cover "
            "it: only the receipts show its energy."
        ]
    notes = []
    if ESTIMATE in sources and len(sources) > 1:
        notes.append("Only part of the run was metered, so all its energy counts as an estimate.")
    if spent.joules and abs(log.receipt_joules / spent.joules - 1) > _RECEIPTS_TOLERANCE:
        notes.append(
            f"The receipts add up to {log.receipt_joules / spent.joules:.0%} of the counters, "
            "which also hold other callers' requests, failed requests and background work."
        )
    return notes
