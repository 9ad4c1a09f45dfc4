"""`labwatt predict`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from labwatt.files.options import FileOptions
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import PredictOptions, RouteOptions, SourceOptions

EXAMPLE = """
labwatt predict today.csv --task uti --models models > results.csv
labwatt predict today.csv --task uti --server 127.0.0.1:50051 --details
"""


def predict(
    file: Annotated[Path, typer.Argument(help="Specimens, in any form that training reads.")],
    options: PredictOptions,
    source: SourceOptions,
    route: RouteOptions,
    files: FileOptions,
) -> None:
    """Score a file of specimens, and print a CSV row for each, in order.

    Say where the models are with --models or --server.

    A refused specimen has its reason in the column `refusal`, and does not change the exit status.
    """
    from labwatt.cli.results_csv import csv_header, csv_lines
    from labwatt.workflows.predict import score_in_batches

    batches = score_in_batches(file, options, source, route, files, Notices(verbose=True))
    with closing(batches):
        for number, batch in enumerate(batches):
            # The header waits for the first answer, so that a call that fails prints nothing.
            if number == 0:
                print(csv_header(batch.results.columns))
            print(csv_lines(batch.results), flush=True)
