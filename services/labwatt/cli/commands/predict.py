"""`labwatt predict`"""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from labwatt.cli.options import RouteOptions, SourceOptions
from labwatt.cli.results_csv import ResultsCsv
from labwatt.cli.specimens import batch_size, batches
from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt.files.options import FileOptions
from labwatt_client import pb, predict_request

_REMARKS = {
    "missing": "Optional fields had no value",
    "extreme": "Values beyond training's were scored",
    "dropped": "Impossible readings were dropped",
}


class ColumnOptions(Record, title="Further columns"):
    details: bool = Field(False, description="The cutoff, or each class's probability.")
    explain: bool = Field(False, description="Each field's contribution to the score.")
    hourly: bool = Field(False, description="For early warning: a row for every hour.")


def predict(
    file: Annotated[Path, typer.Argument(help="Specimens, in any form that training reads.")],
    task: Annotated[str, typer.Option(help="The task to answer.")],
    source: SourceOptions,
    route: RouteOptions,
    columns: ColumnOptions,
    files: FileOptions,
) -> None:
    """Score a file of specimens, and print a CSV row for each, in order."""
    constraints, counts = route.constraints(), Counter[str]()
    with source.connect() as client:
        described = client.task(task, route.version)
        if columns.hourly and described.kind != "series":
            raise InputError(f"{task} has no hours: leave out --hourly.")
        table = ResultsCsv(sys.stdout, described, **dict(columns))
        for batch in batches(file, described, files, batch_size(described)):
            # Pinned, so that a promotion cannot change the model halfway through a file.
            request = predict_request(
                task, batch, constraints, version=described.version, explain=columns.explain
            )
            response = client.predict(request)
            table.write(response)
            counts.update(chain.from_iterable(map(_standings, response.results)))
    sys.stdout.flush()
    _mention(counts)


def _standings(result: pb.Result) -> Iterator[str]:
    yield "refused" if result.HasField("refusal") else "answered"
    yield from (each for each in _REMARKS if getattr(result.prediction, f"{each}_fields"))


def _mention(counts: Counter[str]) -> None:
    of_all = f"of {counts['answered'] + counts['refused']:,} specimens"
    if counts["refused"]:
        print(f"Refused {counts['refused']:,} {of_all}: see `refusal`.", file=sys.stderr)
    for standing, remark in _REMARKS.items():
        if counts[standing]:
            where = f"see `{standing}_fields`"
            print(f"{remark} in {counts[standing]:,} {of_all}: {where}.", file=sys.stderr)
