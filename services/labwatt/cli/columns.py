"""Shows what training made of each column."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from labwatt.core.formats import printable
from labwatt.training.schema.column_notes import ColumnNote

# A longer run of columns that were read alike, as a spectrum's are, takes one line.
_LONGEST_RUN = 8


def show_columns(notes: Sequence[ColumnNote]) -> None:
    table = Table("Column", "Read as", "Values", box=None, header_style="bold")
    for _, alike in groupby(notes, key=lambda note: (note.made, note.detail)):
        run = list(alike)
        if len(run) > _LONGEST_RUN:
            run = [run[0]._replace(name=f"{run[0].name} to {run[-1].name} ({len(run)} columns)")]
        for note in run:
            table.add_row(*(Text(printable(cell)) for cell in note))
    Console(stderr=True).print(table)
