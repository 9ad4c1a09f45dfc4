"""Arguments that several commands take, and that the Python API has no use for."""

from pathlib import Path
from typing import Annotated

import typer

StoreFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The store: the folder that `train --out` wrote.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
