"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from labwatt.core.formats import printable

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


def _cell_text(cell: TableCell) -> str:
    return printable(cell) if isinstance(cell, str) else "\n".join(map(printable, cell))
