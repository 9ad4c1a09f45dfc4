"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from rich import box
from rich.console import Console
from rich.table import Table

from labwatt.core.formats import p_value, printable

if TYPE_CHECKING:
    from labwatt.evaluation.paired import PairedChange

# A cell is one line of text, or a list of lines.
TableCell = str | list[str]


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[TableCell]], title: str = ""
) -> None:
    """Prints rows under a header. Brackets in a cell are not markup, and a pipe gets whole rows."""
    table = Table(*header, title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(_cell_text, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if console.is_terminal:
        console.print(table)
        return
    console.width = 1000
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        print(line.rstrip())


def change_cells(figure: str, paired: "PairedChange", verdict: str) -> list[str]:
    """Returns a row with a figure's old and new values, their difference and its p-value."""
    change = paired.change
    row = [figure.replace("_", " "), f"{paired.old:.3f}", f"{paired.new:.3f}"]
    row.append(f"{change.value:+.3f} ({change.low:+.3f} to {change.high:+.3f})")
    return [*row, p_value(paired.p_value), verdict]


def print_gaps(sentences: Sequence[str], file: TextIO | None = None) -> None:
    """Prints the gaps between groups of patients, if there are any, so that they stand out."""
    if not sentences:
        return
    console = Console(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print("The overall figures do not hold for every group of patients.", style="bold red")
    for sentence in sentences:
        console.print(f"  GAP: {printable(sentence)}", style="red")


def _cell_text(cell: TableCell) -> str:
    return printable(cell) if isinstance(cell, str) else "\n".join(map(printable, cell))
