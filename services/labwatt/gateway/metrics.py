"""Counts what the pipeline does, in plain sums, which cost far less than Prometheus's locks."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.kinds.kind import Conclusion
from labwatt.lab.guard.findings import Findings
from labwatt_client.stubs import diagnostics_pb2 as pb

Labels = tuple[str, ...]

_BUCKET_SECONDS = (
    *(5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0),
)
_STAGES = ("read", "run", "conclude")


@dataclass(slots=True)
class _Histogram:
    counts: list[int] = field(default_factory=lambda: [0] * (len(_BUCKET_SECONDS) + 1))
    total_seconds: float = 0.0

    def observe(self, seconds: float, calls: int) -> None:
        """Counts some calls that each took this long."""
        self.counts[bisect_left(_BUCKET_SECONDS, seconds)] += calls
        self.total_seconds += seconds * calls

    def buckets(self) -> list[tuple[str, float]]:
        """Returns each bucket's upper bound with its cumulative count, as Prometheus wants."""
        bounds = [*map(str, _BUCKET_SECONDS), "+Inf"]
        return list(zip(bounds, accumulate(self.counts), strict=True))


@dataclass(slots=True)
class _ModelTally:
    batches: int = 0
    predictions: int = 0
    positives: int = 0
    routed_joules: float = 0.0
    most_accurate_joules: float = 0.0
    requests_by_route: defaultdict[pb.RouteReason.ValueType, int] = field(
        default_factory=lambda: defaultdict(int)
    )
    joules_by_source: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    model_joules_by_source: defaultdict[str, float] = field(
        default_factory=lambda: defaultdict(float)
    )
    whole: _Histogram = field(default_factory=_Histogram)
    read: _Histogram = field(default_factory=_Histogram)
    run: _Histogram = field(default_factory=_Histogram)
    conclude: _Histogram = field(default_factory=_Histogram)


class Metrics:
    """The gateway's counters. Writers take turns, and a scrape's thread reads copies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_model: defaultdict[Labels, _ModelTally] = defaultdict(_ModelTally)
        self._failures: Counter[Labels] = Counter()
        self._refusals: Counter[Labels] = Counter()
        self._missing: Counter[Labels] = Counter()
        self._extreme: Counter[Labels] = Counter()

    def count(
        self,
        answers: Sequence[AnsweredCall],
        whole: Conclusion,
        stage_seconds: tuple[float, float, float],
    ) -> None:
        """Counts a group of calls, given all their results and the time that each stage took."""
        first, calls, reading = answers[0], len(answers), whole.reading
        version, model, source = first.version, first.route.candidate, first.charge.source
        read_seconds, run_seconds, conclude_seconds = stage_seconds
        with self._lock:
            tally = self._by_model[version.id.task, model.card.name]
            tally.batches += 1
            joules = model_joules = 0.0
            for answer in answers:
                tally.requests_by_route[answer.route.reason] += 1
                joules += answer.charge.joules
                model_joules += answer.charge.model_joules
            tally.joules_by_source[source] += joules
            tally.model_joules_by_source[source] += model_joules
            tally.predictions += len(whole.labels) - len(reading.findings.refusals)
            if version.positive_label:
                tally.positives += whole.labels.count(version.positive_label)
            tally.routed_joules += model.cost.joules * reading.model_rows
            tally.most_accurate_joules += version.most_accurate_joules * reading.model_rows
            tally.whole.observe(read_seconds + run_seconds + conclude_seconds, calls)
            tally.read.observe(read_seconds, calls)
            tally.run.observe(run_seconds, calls)
            tally.conclude.observe(conclude_seconds, calls)
            if not reading.findings.is_empty:
                self._count_findings(version.id.task, reading.findings)

    def _count_findings(self, task: str, findings: Findings) -> None:
        for refusal in findings.refusals.values():
            self._refusals[task, refusal.code] += 1
        for counter, by_row in (self._missing, findings.missing), (self._extreme, findings.extreme):
            if by_row:
                for name, rows in by_row.counts().items():
                    counter[task, name] += rows

    def count_failure(self, task: str, code: str) -> None:
        """Counts a call that failed with this status code."""
        with self._lock:
            self._failures[task, code] += 1

    def collect(self) -> Iterator[Metric]:
        """Yields the counters, for Prometheus."""
        tallies = self._by_model.copy()
        yield from _traffic(tallies)
        yield from _energy(tallies)
        yield _counter("errors", "Calls that failed.", ["task", "code"], self._failures)
        yield _counter("refusals", "Specimens refused.", ["task", "code"], self._refusals)
        by_field = ["task", "field"]
        yield _counter(
            "missing_values", "Values that scored specimens lacked.", by_field, self._missing
        )
        yield _counter(
            "extreme_values", "Scored values beyond training's.", by_field, self._extreme
        )


def _traffic(tallies: Mapping[Labels, _ModelTally]) -> Iterator[Metric]:
    names = ["task", "model"]
    requests: dict[Labels, float] = {}
    for key, tally in tallies.items():
        for reason, count in dict(tally.requests_by_route).items():
            requests[*key, ROUTE_NAMES[reason]] = count
    yield _counter(
        "requests", "Calls answered, by why the model was chosen.", [*names, "route"], requests
    )
    batches = {key: tally.batches for key, tally in tallies.items()}
    yield _counter("batches", "Groups of calls that were answered together.", names, batches)
    predictions = {key: tally.predictions for key, tally in tallies.items()}
    yield _counter("predictions", "Specimens scored.", names, predictions)
    positives = {key: tally.positives for key, tally in tallies.items()}
    yield _counter("positives", "Specimens labelled positive.", names, positives)
    wholes = ((key, tally.whole) for key, tally in tallies.items())
    yield _histogram("request_duration_seconds", "Time in the pipeline.", names, wholes)
    stages = []
    for key, tally in tallies.items():
        stages += [((*key, stage), getattr(tally, stage)) for stage in _STAGES]
    yield _histogram(
        "stage_duration_seconds", "Time in each stage of the pipeline.", [*names, "stage"], stages
    )


def _energy(tallies: Mapping[Labels, _ModelTally]) -> Iterator[Metric]:
    names = ["task", "model"]
    for name, documentation, attribute in (
        ("receipt_joules", "The sum of receipts.", "joules_by_source"),
        ("receipt_model_joules", "The models' part of receipts.", "model_joules_by_source"),
    ):
        joules: dict[Labels, float] = {}
        for key, tally in tallies.items():
            for source, value in dict(getattr(tally, attribute)).items():
                joules[*key, source] = value
        yield _counter(name, documentation, [*names, "source"], joules)
    # The saving is two counters, because their difference falls when a caller names a dear model.
    routed = {key: tally.routed_joules for key, tally in tallies.items()}
    yield _counter("routed_cost_joules", "Profiled cost of the models that ran.", names, routed)
    baseline = {key: tally.most_accurate_joules for key, tally in tallies.items()}
    documentation = "Profiled cost, had the most accurate model always run."
    yield _counter("most_accurate_cost_joules", documentation, names, baseline)


def _counter(
    name: str, documentation: str, label_names: Sequence[str], values: Mapping[Labels, float]
) -> Metric:
    family = CounterMetricFamily(f"labwatt_{name}", documentation, labels=label_names)
    for labels, value in dict(values).items():
        family.add_metric(labels, value)
    return family


def _histogram(
    name: str,
    documentation: str,
    label_names: Sequence[str],
    histograms: Iterable[tuple[Labels, _Histogram]],
) -> Metric:
    family = HistogramMetricFamily(f"labwatt_{name}", documentation, labels=label_names)
    for labels, histogram in histograms:
        family.add_metric(labels, histogram.buckets(), histogram.total_seconds)
    return family
