"""Counts what the pipeline does, in plain sums, which cost far less than Prometheus's locks."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from labwatt.gateway.answer import ROUTE_NAMES, AnsweredCall
from labwatt.gateway.kinds.kind import Conclusion
from labwatt.gateway.purpose import Purpose
from labwatt.gateway.version import ServedVersion
from labwatt.lab.guard.findings import Findings
from labwatt.lab.refusal import RefusalCode
from labwatt.service.failures import FAILURE_STATUSES
from labwatt_client.stubs import diagnostics_pb2 as pb

Labels = tuple[str, ...]

_BUCKET_SECONDS = (
    *(5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0),
)
_STAGES = ("read", "run", "conclude")
_ROUTES = [reason for reason in ROUTE_NAMES if reason != pb.ROUTE_REASON_UNSPECIFIED]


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
class _Results:
    predictions: int = 0
    positives: int = 0
    indeterminates: int = 0


@dataclass(slots=True)
class _ModelTally:
    batches: int = 0
    results_by_purpose: defaultdict[Purpose, _Results] = field(
        default_factory=lambda: defaultdict(_Results, {Purpose.CARE: _Results()})
    )
    routed_joules: float = 0.0
    most_accurate_joules: float = 0.0
    requests_by_route: defaultdict[pb.RouteReason.ValueType, int] = field(
        default_factory=lambda: defaultdict(int, dict.fromkeys(_ROUTES, 0))
    )
    joules_by_source: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    model_joules_by_source: defaultdict[str, float] = field(
        default_factory=lambda: defaultdict(float)
    )
    whole: _Histogram = field(default_factory=_Histogram)
    read: _Histogram = field(default_factory=_Histogram)
    run: _Histogram = field(default_factory=_Histogram)
    conclude: _Histogram = field(default_factory=_Histogram)


class Totals(NamedTuple):
    """What has been answered since the gateway started."""

    calls: int
    groups: int
    # These are the specimens that were scored.
    specimens: int
    # The time that those calls spent being read, run and concluded.
    stage_seconds: tuple[float, float, float]
    failures: int


class Metrics:
    """The gateway's counters. Writers take turns, and a scrape's thread reads copies.

    Prometheus sees only how a counter grows, so one that appeared with its first events would hide
    them. Those that alerts read are therefore there at zero from when a version is live.
    """

    def __init__(self, live: Mapping[str, ServedVersion]) -> None:
        self._live = live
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
            results = tally.results_by_purpose[first.purpose]
            labels = _labels_given(answers) if reading.findings.refusals else whole.labels
            results.predictions += len(labels)
            if version.positive_label:
                results.positives += labels.count(version.positive_label)
            tally.routed_joules += model.cost.joules * reading.model_rows
            tally.most_accurate_joules += version.most_accurate_joules * reading.model_rows
            tally.whole.observe(read_seconds + run_seconds + conclude_seconds, calls)
            tally.read.observe(read_seconds, calls)
            tally.run.observe(run_seconds, calls)
            tally.conclude.observe(conclude_seconds, calls)
            if not reading.findings.is_empty:
                for findings in _findings_given(answers, reading.findings):
                    self._count_findings(version.id.task, first.purpose, findings, results)

    def _count_findings(
        self, task: str, purpose: Purpose, findings: Findings, results: _Results
    ) -> None:
        for refusal in findings.refusals.values():
            # An answer in the grey zone is the model working as it was meant to, and no fault.
            if refusal.code == RefusalCode.INDETERMINATE:
                results.indeterminates += 1
            else:
                self._refusals[task, refusal.code, purpose] += 1
        for counter, by_row in (self._missing, findings.missing), (self._extreme, findings.extreme):
            if by_row:
                for name, rows in by_row.counts().items():
                    counter[task, name, purpose] += rows

    def count_failure(self, task: str, code: str) -> None:
        """Counts a call that failed with this status code."""
        with self._lock:
            self._failures[task, code] += 1

    def totals(self, task: str, model: str = "") -> Totals:
        """Sums a task's counters, or one model's. Failures are known only for a whole task."""
        calls = groups = specimens = failures = 0
        read_seconds = run_seconds = conclude_seconds = 0.0
        with self._lock:
            for (its_task, its_model), tally in self._by_model.copy().items():
                if its_task == task and model in ("", its_model):
                    calls += sum(tally.whole.counts)
                    groups += tally.batches
                    for results in tally.results_by_purpose.values():
                        specimens += results.predictions + results.indeterminates
                    read_seconds += tally.read.total_seconds
                    run_seconds += tally.run.total_seconds
                    conclude_seconds += tally.conclude.total_seconds
            if not model:
                failures = sum(self._failures[task, code] for code in FAILURE_STATUSES)
        stage_seconds = read_seconds, run_seconds, conclude_seconds
        return Totals(calls, groups, specimens, stage_seconds, failures)

    def collect(self) -> Iterator[Metric]:
        """Yields the counters, for Prometheus."""
        for version in dict(self._live).values():
            self._start_at_zero(version.description)
        tallies = self._by_model.copy()
        yield from _traffic(tallies)
        yield from _results(tallies)
        yield from _energy(tallies)
        yield _counter("errors", "Calls that failed.", ["task", "code"], self._failures)
        by_code, by_field = ["task", "code", "purpose"], ["task", "field", "purpose"]
        yield _counter("refusals", "Specimens refused.", by_code, self._refusals)
        yield _counter(
            "missing_values", "Values that scored specimens lacked.", by_field, self._missing
        )
        yield _counter(
            "extreme_values", "Scored values beyond training's.", by_field, self._extreme
        )

    def _start_at_zero(self, task: pb.Task) -> None:
        name, care = task.name, Purpose.CARE
        codes = [code for code in RefusalCode if code is not RefusalCode.INDETERMINATE]
        optional = [each.name for each in task.fields if not each.required]
        numbers = [each.name for each in task.fields if each.kind == "number"]
        new_keys = (
            (self._failures, [(name, status) for status in FAILURE_STATUSES]),
            (self._refusals, [(name, code, care) for code in codes]),
            (self._missing, [(name, each, care) for each in optional]),
            (self._extreme, [(name, each, care) for each in numbers]),
        )
        with self._lock:
            for model in task.models:
                self._by_model.setdefault((name, model.name), _ModelTally())
            for counter, keys in new_keys:
                counter.update(dict.fromkeys(keys, 0))


def _labels_given(answers: Iterable[AnsweredCall]) -> list[str]:
    labels = []
    for answer in answers:
        if not answer.is_withheld:
            labels += [label for label in answer.conclusion.labels if label is not None]
    return labels


def _findings_given(answers: Sequence[AnsweredCall], whole: Findings) -> list[Findings]:
    """Returns a group's findings, less those of the specimens whose answers were withheld.

    Alerts divide the gaps by the answers, so a specimen must count in both or in neither.
    """
    if not (whole.refusals and any(answer.is_withheld for answer in answers)):
        return [whole]
    given = []
    for answer in answers:
        findings = answer.reading.findings
        if answer.is_withheld:
            given += [findings.part(position, position + 1) for position in findings.refusals]
        else:
            given.append(findings)
    return given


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
    # A histogram is many series, so a model that has never answered has none.
    used = {key: tally for key, tally in tallies.items() if tally.batches}
    wholes = ((key, tally.whole) for key, tally in used.items())
    yield _histogram("request_duration_seconds", "Time in the pipeline.", names, wholes)
    stages = []
    for key, tally in used.items():
        stages += [((*key, stage), getattr(tally, stage)) for stage in _STAGES]
    yield _histogram(
        "stage_duration_seconds", "Time in each stage of the pipeline.", [*names, "stage"], stages
    )


def _results(tallies: Mapping[Labels, _ModelTally]) -> Iterator[Metric]:
    by_purpose: dict[Labels, _Results] = {}
    for key, tally in tallies.items():
        for purpose, results in dict(tally.results_by_purpose).items():
            by_purpose[*key, purpose] = results
    for name, documentation in (
        ("predictions", "Specimens given a result."),
        ("positives", "Specimens labelled positive."),
        ("indeterminates", "Specimens scored within the grey zone."),
    ):
        counts = {key: getattr(results, name) for key, results in by_purpose.items()}
        yield _counter(name, documentation, ["task", "model", "purpose"], counts)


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
