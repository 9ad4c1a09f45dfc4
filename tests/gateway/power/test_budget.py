"""The line of bulk calls, on a simulated machine with a clock of its own."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from labwatt.core.errors import InputError, OverBudgetError, UnavailableError
from labwatt.core.keywords import take_record
from labwatt.gateway.kinds.image import ImageKind
from labwatt.gateway.power.budget import MAX_WAITING_CALLS, PowerBudget
from labwatt.gateway.power.settings import PowerSettings

WATTS, WINDOW_SECONDS = 5, 60


@dataclass(eq=False)
class Batch:
    """What the budget reads of a routed call."""

    joules: float
    deadline: float | None = None
    is_streamed: bool = False
    specimens: int = 2
    held_bytes = 100
    may_wait = True
    task = "uti"
    version = SimpleNamespace(kind=SimpleNamespace(is_always_bulk=False))
    route = SimpleNamespace(candidate=SimpleNamespace(name="lr", seconds_for=lambda _: 0))

    def __post_init__(self):
        self.call = self
        # The profile expects a quarter of the true cost.
        self.seconds = self.joules / 4

    def count(self):
        return self.specimens


class Site:
    """A server on which a CPU second costs a joule, and calls take no time."""

    source, joules_per_cpu_second = "rapl", 1

    def __init__(self):
        self.now = self.joules = self._read_joules = 0.0
        self.started = []
        self.budget = PowerBudget(WATTS, WINDOW_SECONDS, self, 10**6, lambda: self.now)

    def cpu_seconds(self):
        return self.joules

    def advance(self, cpu_seconds, _now):
        spent, self._read_joules = cpu_seconds - self._read_joules, cpu_seconds
        return spent

    def average_watts(self, now):
        return self.joules / now

    def send(self, batch):
        turn = self.budget.turn_of(batch)
        if turn is None:
            self._run(batch)
        else:
            turn.add_done_callback(lambda _: self._on_turn(batch, turn))
        return turn

    def _on_turn(self, batch, turn):
        if turn.cancelled() or turn.exception():
            self.budget.note_end(batch, None)
        else:
            self._run(batch)

    def _run(self, batch):
        self.joules += batch.joules
        self.started.append(batch)
        self.budget.note_end(batch, batch.joules)

    def wait(self, seconds, is_stopping=False):
        for _ in range(round(8 * seconds)):
            self.now += 1 / 8
            self.budget.review(is_stopping)


@pytest.fixture
def site():
    return Site()


def test_three_times_the_budget_is_held_to_it_in_every_window(site):
    totals, shed = [], 0
    for _ in range(5 * WINDOW_SECONDS):
        totals.append(site.joules)
        site.send(Batch(1, specimens=1))
        for _ in range(7):
            try:
                site.send(Batch(2))
            except OverBudgetError:
                shed += 1
        site.wait(1)
    pairs = zip(totals, totals[WINDOW_SECONDS:], strict=False)
    assert all(abs((end - start) / WINDOW_SECONDS / WATTS - 1) < 0.1 for start, end in pairs)
    assert shed and sum(batch.specimens == 1 for batch in site.started) == 5 * WINDOW_SECONDS


def test_a_call_larger_than_a_window_has_its_turn_and_is_repaid(site):
    site.send(Batch(20))
    huge = Batch(1000)
    assert not site.send(huge).done()
    site.wait(2)
    assert site.started[-1] is huge
    with pytest.raises(OverBudgetError) as shed:
        site.send(Batch(1))
    assert shed.value.retry_after_seconds == pytest.approx(199)
    site.wait(200)
    assert site.send(Batch(1)) is None


def test_a_call_waits_for_at_most_half_of_its_time(site):
    site.send(Batch(25))
    with pytest.raises(OverBudgetError):
        site.send(Batch(1, deadline=3))
    turn = site.send(Batch(1, deadline=6))
    site.send(Batch(100, specimens=1))
    site.wait(3)
    assert isinstance(turn.exception(0), OverBudgetError)


def test_a_stream_waits_for_as_long_as_it_takes_but_the_line_is_bounded(site):
    site.send(Batch(1015))
    turns = [site.send(Batch(0.01, is_streamed=True)) for _ in range(MAX_WAITING_CALLS)]
    with pytest.raises(OverBudgetError):
        site.send(Batch(0.01, is_streamed=True))
    turns.pop().cancel()
    site.wait(201)
    assert [turn.result(0) for turn in turns] == [None] * len(turns)
    assert len(site.started) == MAX_WAITING_CALLS


def test_a_server_that_stops_sends_waiting_calls_elsewhere(site):
    site.send(Batch(25))
    turn = site.send(Batch(1))
    site.wait(1 / 8, is_stopping=True)
    assert isinstance(turn.exception(0), UnavailableError)


def test_an_image_waits_where_a_single_specimen_does_not(site):
    site.send(Batch(25))
    image = Batch(1, specimens=1)
    image.version = SimpleNamespace(kind=ImageKind)
    assert site.send(Batch(1, specimens=1)) is None
    assert not site.send(image).done()


def test_a_rush_of_single_specimens_is_reported_and_holds_bulk_back_for_one_window(site):
    for _ in range(10 * WINDOW_SECONDS):
        site.send(Batch(10 * WATTS, specimens=1))
        site.wait(1)
    (problem,) = site.budget.problems()
    assert "raise --power-budget from 5 W" in problem
    site.wait(WINDOW_SECONDS)
    assert site.send(Batch(1)) is None
    assert not list(site.budget.problems())


def test_a_shadow_gives_way_before_any_call_waits(site):
    assert site.budget.has_plenty()
    site.send(Batch(10))
    assert not site.budget.has_plenty()
    assert site.send(Batch(1)) is None


@pytest.mark.parametrize(("text", "watts"), [("5W", 5), ("500 mW", 0.5), (".5kW", 500), ("5w", 5)])
def test_a_power_is_read_with_its_unit(text, watts):
    assert PowerSettings(power_budget=text).watts == watts


@pytest.mark.parametrize("text", ["5", "55", "0W", "-5W", "5Wh", "5MW", "5,5W", "infW", ""])
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="is not a power"):
        take_record(PowerSettings, {"power_budget": text})
