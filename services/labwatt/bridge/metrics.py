"""The bridge's metrics. Each series is there from the start, so that its first event shows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from labwatt.bridge.cases import AnswerKind
from labwatt.bridge.causes import OWN_REFUSAL_CAUSES, Cause
from labwatt.bridge.clock import Clock
from labwatt.bridge.database import Database
from labwatt.bridge.receiver import Receiver
from labwatt.bridge.scorer import Scorer
from labwatt.bridge.troubles import Trouble, read_troubles
from labwatt.bridge.waits import count_waiting

_name = "labwatt_bridge_{}".format


class BridgeMetrics:
    """A Prometheus collector, which reads the parts of a running bridge at each scrape."""

    def __init__(
        self, database: Database, receiver: Receiver, scorer: Scorer, clock: Clock
    ) -> None:
        self._database = database
        self._receiver = receiver
        self._scorer = scorer
        self._clock = clock
        self._started = clock.now()

    def collect(self) -> Iterator[Metric]:
        """Yields the metrics."""
        yield from self._feed()
        yield from self._answers()
        yield from self._queue()

    def _feed(self) -> Iterator[Metric]:
        receiver = self._receiver
        outcomes = {(outcome,): count for outcome, count in receiver.outcomes.items()}
        yield _counter("messages", "Messages received.", ["outcome"], outcomes)
        yield GaugeMetricFamily(
            _name("last_message_timestamp_seconds"),
            "When any message last came, or else when the bridge started.",
            receiver.last_message_at,
        )
        results = GaugeMetricFamily(
            _name("last_result_timestamp_seconds"),
            "When results for a task last came, or else when the bridge started.",
            labels=["task"],
        )
        for task in receiver.config.tasks:
            results.add_metric([task], receiver.last_result_at.get(task, self._started))
        yield results

    def _answers(self) -> Iterator[Metric]:
        answers, refusals, withdrawals = (Counter[tuple[str, ...]]() for _ in range(3))
        for task in self._receiver.config.tasks:
            answers.update({(task, kind): 0 for kind in AnswerKind})
            refusals.update({(task, cause): 0 for cause in OWN_REFUSAL_CAUSES})
            withdrawals.update({(task, cause): 0 for cause in Cause})
        for (task, kind, cause), count in dict(self._scorer.answers).items():
            answers[task, kind] += count
            if kind is AnswerKind.WITHDRAWAL:
                withdrawals[task, str(cause)] += count
            elif cause in OWN_REFUSAL_CAUSES:
                refusals[task, str(cause)] += count
        yield _counter("answers", "Answers made.", ["task", "kind"], answers)
        by_cause = ["task", "cause"]
        yield _counter("refusals", "Specimens that the bridge refused itself.", by_cause, refusals)
        yield _counter("withdrawals", "Answers withdrawn.", by_cause, withdrawals)

    def _queue(self) -> Iterator[Metric]:
        with self._database.transaction() as sql:
            counts, troubles = count_waiting(sql), read_troubles(sql)
        queue = GaugeMetricFamily(
            _name("queue"), "Accessions, answers and notes that wait.", labels=["state"]
        )
        oldest = GaugeMetricFamily(_name("oldest_seconds"), "The longest wait.", labels=["state"])
        for state, (size, since) in counts.items():
            queue.add_metric([state], size)
            oldest.add_metric([state], self._clock.now() - since if since else 0)
        yield from (queue, oldest)
        is_loaded, is_held = Trouble.CONFIGURATION not in troubles, Trouble.RESTORED in troubles
        yield GaugeMetricFamily(_name("config_ok"), "0 if the last reload failed.", is_loaded)
        yield GaugeMetricFamily(_name("held"), "1 from a restore until --resume.", is_held)


def _counter(name: str, documentation: str, labels: list[str], counts: Mapping[Any, int]) -> Metric:
    family = CounterMetricFamily(_name(name), documentation, labels=labels)
    for values, count in counts.items():
        family.add_metric(list(map(str, values)), count)
    return family
