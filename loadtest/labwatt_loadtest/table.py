"""Formats results as rows of text, for the terminal and the report alike."""

from collections.abc import Callable, Mapping, Sequence

from rich.console import Console
from rich.table import Table

from labwatt.core.formats import count, joules, seconds
from labwatt_loadtest.result import LoadResult

# A narrow terminal may wrap a line, but must not break a figure in two.
_COMPARISON_WIDTH = 110


def shown(value: float | None, show: Callable[[float], str]) -> str:
    """Formats a figure, or returns a dash if it is unknown."""
    return "–" if value is None else show(value)


def rate(per_second: float) -> str:
    """Formats a rate with at least three significant digits."""
    return count(per_second) if per_second >= 100 else f"{per_second:.3g}"


def details(result: LoadResult) -> dict[str, str]:
    """Returns the rows that describe one run, by their headings."""
    latencies = {
        "p50": result.latency_p50_seconds,
        "p90": result.latency_p90_seconds,
        "p99": result.latency_p99_seconds,
        "max": result.latency_max_seconds,
    }
    answers = result.requests - result.errors
    return {
        "Answers": f"{count(answers)} ({rate(result.requests_per_second)} a second)",
        "Specimens": f"{count(result.specimens)} ({rate(result.specimens_per_second)} a second, "
        f"{count(result.refusals)} refused)",
        "Errors": _counts(result.errors_by_status),
        "Models": _counts(result.models),
        "Latency": ", ".join(f"{name} {shown(each, seconds)}" for name, each in latencies.items()),
        "Energy source": result.energy_source,
        "Per request": _energy(result.joules_per_request, result.joules_per_request_with_idle),
        "Per specimen": _energy(result.joules_per_specimen, result.joules_per_specimen_with_idle),
        "Receipts": f"{shown(result.receipt_joules_per_request, joules)} a request, "
        f"of which the model {shown(result.model_joules_per_request, joules)}",
        "Generator": f"{result.generator_cores:.0%} of a core, not counted in the energy",
    }


def comparison(result: LoadResult) -> dict[str, str]:
    """Returns one run's row in a comparison of models, by the columns' headings."""
    return {
        "Model": result.name,
        "Answers/s": rate(result.requests_per_second),
        "Errors": count(result.errors),
        "p50": shown(result.latency_p50_seconds, seconds),
        "p99": shown(result.latency_p99_seconds, seconds),
        "Per request": shown(result.joules_per_request, joules),
        "With idle": shown(result.joules_per_request_with_idle, joules),
        "Receipts": shown(result.receipt_joules_per_request, joules),
        "Source": result.energy_source,
    }


def notes(results: Sequence[LoadResult]) -> list[str]:
    """Returns the runs' notes, each with its model's name if there are several runs."""
    if len(results) == 1:
        return results[0].notes
    return [f"{result.name}: {note}" for result in results for note in result.notes]


def print_results(results: Sequence[LoadResult]) -> None:
    """Prints one run in detail, or several as a comparison, and then their notes."""
    console = Console(markup=False, highlight=False, emoji=False)
    table = Table(box=None, pad_edge=False, show_header=len(results) > 1)
    if len(results) == 1:
        rows = [list(row) for row in details(results[0]).items()]
    else:
        console.width = max(console.width, _COMPARISON_WIDTH)
        for heading in comparison(results[0]):
            table.add_column(heading, justify="right" if table.columns else "left")
        rows = [list(comparison(result).values()) for result in results]
    for row in rows:
        table.add_row(*row)
    console.print(f"{results[0].task}: {results[0].load}", style="bold")
    console.print(table)
    for note in notes(results):
        console.print(note, style="yellow", soft_wrap=True)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count(number)}" for name, number in counts.items()) or "none"


def _energy(above_idle: float | None, with_idle: float | None) -> str:
    return f"{shown(above_idle, joules)} above idle, {shown(with_idle, joules)} with idle"
