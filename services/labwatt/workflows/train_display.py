"""Shows a training's columns, progress and notices on standard error, if the user wants them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import rich.progress
from rich.console import Console
from rich.table import Table

from labwatt.core.formats import printable
from labwatt.training.schema.column_notes import ColumnNote

# A longer run of columns that were read alike, such as a spectrum's, is shown on one line.
_LONGEST_RUN = 8


class TrainingDisplay:
    """A `Progress` that draws a live bar on a terminal, and elsewhere prints a line per step."""

    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("Starting", total=None)
        self._last_text = ""

    def step(self, text: str, done: int = 0, total: int | None = None) -> None:
        """Replaces the step that is shown."""
        text = printable(text)
        self._bar.update(self._task, description=text, completed=done, total=total or 1)
        if self._bar.disable and text != self._last_text:
            self._bar.console.print(text, soft_wrap=True)
        self._last_text = text

    def notice(self, text: str) -> None:
        """Prints a line that stays above the bar."""
        self._bar.console.print(printable(text), style="yellow", soft_wrap=True)

    def columns(self, notes: Sequence[ColumnNote]) -> None:
        """Prints what was made of each column of the training table."""
        table = Table("Column", "Read as", "Values", box=None, header_style="bold")
        for _, alike in groupby(notes, key=lambda note: (note.made, note.detail)):
            run = list(alike)
            if len(run) > _LONGEST_RUN:
                names = f"{run[0].name} to {run[-1].name} ({len(run)} columns)"
                run = [run[0]._replace(name=names)]
            for note in run:
                table.add_row(*map(printable, note))
        self._bar.console.print(table)


@contextmanager
def training_display(verbose: bool = True) -> Iterator[TrainingDisplay]:
    """Yields a display, which shows nothing unless `verbose`."""
    # Markup and emoji are off, so that a column named `[red]` stays text.
    console = Console(stderr=True, quiet=not verbose, markup=False, emoji=False, highlight=False)
    with rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not (verbose and console.is_terminal),
    ) as bar:
        yield TrainingDisplay(bar)
