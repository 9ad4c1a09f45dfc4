"""Counts, for `--check`, all that a file's messages have and the configuration does not cover."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from labwatt.bridge.cases import Case, order_code
from labwatt.bridge.events import Event, TaskReport
from labwatt.bridge.hl7 import unless_erased
from labwatt.bridge.inputs import map_inputs
from labwatt.bridge.live_task import LiveTask
from labwatt.bridge.observations import ResultStatus
from labwatt.lab.mapping.field_mapper import ReportedValue
from labwatt.lab.mapping.inputs import UNKNOWN_SEX
from labwatt.lab.mapping.unmapped import Unmapped
from labwatt.lab.names import quoted


class FeedSurvey:
    """The unmapped codes and values of each task, and the orders that feed no task."""

    def __init__(self, tasks: Mapping[str, LiveTask]) -> None:
        self._tasks = tasks
        self._unmapped = {name: Unmapped(name, task.mapper) for name, task in tasks.items()}
        # For each task and field, these are the orders that were seen to report it.
        self._reported_by: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        # This counts the specimens that lack such an order, by task and order.
        self._lacking = Counter[tuple[str, str]]()
        self.other_orders = Counter[str]()
        self.other_types = Counter[str]()

    def add_events(self, events: Iterable[Event]) -> None:
        """Counts what is unmapped in the results of one message."""
        for event in events:
            if not isinstance(event, TaskReport) or event.task not in self._tasks:
                continue
            if event.report.unfit:
                continue  # A control's codes and values need no entries.
            unmapped, mapper = self._unmapped[event.task], self._tasks[event.task].mapper
            for result in event.report.results:
                if target := mapper.field_for(result.codes):
                    self._reported_by[event.task, target.field.name].add(event.order)
                if not (target and result.status is ResultStatus.DISPUTED):
                    unmapped.add_result(result.codes, result.value)
            sex, sent = mapper.sex, unless_erased(event.report.sex)
            if sex and (sent != UNKNOWN_SEX or sex.field.required):
                unmapped.add_value(sex, ReportedValue(sent))

    def add_case(self, task: str, case: Case) -> None:
        """Counts the required fields that a specimen still lacks, although its panels are final."""
        panels = case.panels.values()
        if case.void or case.unfit or task not in self._tasks:
            return
        if any(panel.cancelled or panel.status is not ResultStatus.FINAL for panel in panels):
            return
        mapper = self._tasks[task].mapper
        inputs = map_inputs(case, mapper)
        if inputs.unmapped:
            return  # The fields may have come under those codes, which must be mapped first.
        own_orders, lacking = set(map(order_code, case.panels)), set()
        for each in mapper.fields:
            name, orders = each.field.name, self._reported_by[task, each.field.name]
            if not each.field.required or name not in inputs.absent:
                continue
            if other_orders := orders - own_orders:
                # The examination may not have been made, so no entry is offered for its absence.
                lacking.add(" or ".join(sorted(other_orders)))
            elif not each.absence:
                self._unmapped[task].add_absence(name)
        self._lacking.update((task, order) for order in lacking)

    def lines(self) -> Iterator[str]:
        """Yields the counts, and then a draft of the entries that are needed."""
        if self.other_types:
            yield f"Message types that are ignored: {_counted(self.other_types)}."
        if self.other_orders:
            yield f"Orders that feed no task: {_counted(self.other_orders)}."
        for (task, order), count in self._lacking.most_common():
            yield f"{count:,} of {task}'s specimens have no {order}: if it came, check `pooling`."
        for task, unmapped in self._unmapped.items():
            for (name, unit), count in unmapped.unconvertible.most_common():
                yield f"{task} cannot read {count:,} of the numbers of {name} in {quoted(unit)}."
            if not (unmapped or unmapped.unconvertible):
                yield f"Nothing is unmapped for {task}."
        if any(self._unmapped.values()):
            yield ""
            yield '# These are unmapped. Replace each "?", and add the entries to the mapping.'
            for unmapped in self._unmapped.values():
                yield from unmapped.draft()


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.most_common())
