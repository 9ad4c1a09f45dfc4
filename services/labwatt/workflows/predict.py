"""Scores a table of specimens, with a store's models in this process or through a server."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

from labwatt.core.errors import InputError
from labwatt.core.keywords import with_keywords
from labwatt.files.options import FileOptions
from labwatt.files.source import TableLike, as_source
from labwatt.lab.refusal import INDETERMINATE_PREFIX
from labwatt.workflows.inputs.registry import inputs_for
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import PredictOptions, RouteOptions, SourceOptions
from labwatt.workflows.results import ResultColumns, ResultTable
from labwatt.workflows.tasks import describe_task
from labwatt_client import predict_request

# How the closing notices begin, by the column whose filled cells they count.
_NOTICE_BY_COLUMN = {
    "refusal": "Refused",
    "missing_fields": "Optional fields had no value in",
    "extreme_fields": "Values beyond training's were scored in",
    "dropped_fields": "Impossible readings were dropped in",
    "dropped_spectra": "Some replicates were dropped from",
}


@dataclass(frozen=True)
class ScoredBatch:
    """The results of one call."""

    results: ResultTable
    # The line of the input that each result is for, or None if results are not line by line.
    lines: Sequence[int] | None


@with_keywords
def predict(
    table: TableLike,
    options: PredictOptions,
    source: SourceOptions,
    route: RouteOptions,
    files: FileOptions,
    *,
    verbose: bool = False,
) -> Any:
    """Scores a table of specimens, and returns a data frame with a row for each, in order.

    `table` is a path, or a pandas or polars frame. Say where the models are with `models=` or
    `server=`. The result is the same kind of frame, and a pandas frame keeps its index. For a
    path it is a pandas frame, or a pyarrow table if pandas is not installed.

    A specimen that cannot be scored, or is indeterminate, has no label or probability, and its
    `refusal` says why. Notices, such as a column that was ignored, are in
    `result.attrs["notices"]`; `verbose=True` prints them.
    """
    # The command prints CSV, and starts sooner without these.
    import pyarrow as pa

    from labwatt.workflows.frames import as_frame, with_every_row

    arrow_types = {str: pa.string(), float: pa.float64(), bool: pa.bool_()}
    notices = Notices(verbose)
    parts: list[pa.Table] = []
    lines: list[int] = []
    for batch in score_in_batches(table, options, source, route, files, notices):
        schema = pa.schema({name: arrow_types[kind] for name, kind in batch.results.types.items()})
        parts.append(pa.table(batch.results.columns, schema))
        lines += batch.lines or ()
    results = pa.concat_tables(parts)
    if lines:
        results = with_every_row(results, table, lines)
    return as_frame(results, table, lines or None, notices.texts)


def score_in_batches(
    table: TableLike,
    options: PredictOptions,
    source: SourceOptions,
    route: RouteOptions,
    files: FileOptions,
    notices: Notices,
) -> Generator[ScoredBatch, None, None]:
    """Yields the results of `predict` as they come, so that a file of any length fits in memory."""
    in_process, constraints = source.models is not None, route.constraints()
    specimens, indeterminate, filled_cells = 0, 0, Counter[str]()
    with source.connect() as client:
        task = describe_task(client, options.task, route.version, notices)
        inputs = inputs_for(task, as_source(table), files, notices)
        if options.hourly and not inputs.has_hours:
            raise InputError(f"{task.name} has no hours: leave out --hourly.")
        columns = ResultColumns(inputs, options)
        for batch in inputs.batches(in_process):
            # The version is pinned, so that a promotion cannot change it halfway through a file.
            request = predict_request(
                task.name,
                batch.specimens,
                constraints,
                version=task.version,
                explain=options.explain,
                packed_response=True,
            )
            if batch.unsent:
                results = columns.from_refusals(batch.unsent)
            else:
                results = columns.from_response(request, client.predict(request))
            specimens += len(request.specimens) + len(request.packed.ids) + len(batch.unsent)
            for name in ("refusal", *inputs.remarks):
                values = results.columns[name]
                filled_cells[name] += len(values) - values.count(None)
            indeterminate += _count_indeterminate(results.columns["refusal"])
            yield ScoredBatch(results, batch.lines)
    filled_cells["refusal"] -= indeterminate
    if indeterminate:
        notices.add(
            f"{indeterminate:,} of {specimens:,} specimens are indeterminate, and so have no "
            "label: see `refusal`."
        )
    for name, beginning in _NOTICE_BY_COLUMN.items():
        if count := filled_cells[name]:
            notices.add(f"{beginning} {count:,} of {specimens:,} specimens: see `{name}`.")


def _count_indeterminate(refusals: Sequence[str | None]) -> int:
    return sum(message.startswith(INDETERMINATE_PREFIX) for message in filter(None, refusals))
