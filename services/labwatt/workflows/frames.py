"""Results as the kind of data frame that the caller works with."""

import json
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

# A data frame is read as its CSV would be, with the header on line 1.
_LINE_OF_FIRST_ROW = 2


def as_frame(
    table: pa.Table, like: object, lines: ArrayLike | None = None, notices: Sequence[str] = ()
) -> Any:
    """Returns `table` as a frame of the same library as `like`, which is what the caller gave.

    For a path, that is pandas if it is installed, and otherwise pyarrow. `lines` says which line of
    `like` each row of `table` is about, so that a pandas frame can keep its index. The notices go
    in the frame's `attrs["notices"]`, or for pyarrow in the schema's metadata.
    """
    if _is_frame_of("polars", like):
        frame = sys.modules["polars"].from_arrow(table)
        frame.attrs = {"notices": list(notices)}
        return frame
    if isinstance(like, pa.Table | pa.RecordBatch) or not find_spec("pandas"):
        return table.replace_schema_metadata({"notices": json.dumps(list(notices))})
    frame = table.to_pandas()
    if lines is not None and _is_frame_of("pandas", like):
        rows = np.asarray(lines) - _LINE_OF_FIRST_ROW
        frame.index = like.index[rows]  # type: ignore[attr-defined]
    frame.attrs["notices"] = list(notices)
    return frame


def with_every_row(results: pa.Table, like: Any, lines: Sequence[int]) -> pa.Table:
    """Returns `results` with a refusal for each row of `like` that was passed over.

    This is only for polars and pyarrow. They have no index, so an answer's position is all that
    ties it to its specimen.
    """
    has_no_index = _is_frame_of("polars", like) or isinstance(like, pa.Table | pa.RecordBatch)
    if not has_no_index or len(like) == len(results):
        return results
    positions = np.full(len(like), -1)
    positions[np.asarray(lines) - _LINE_OF_FIRST_ROW] = np.arange(len(results))
    passed_over = positions < 0
    results = results.take(pa.array(positions, mask=passed_over))
    refusals = results["refusal"].to_numpy().copy()
    refusals[passed_over] = "This row holds no specimen."
    column = results.column_names.index("refusal")
    return results.set_column(column, "refusal", pa.array(refusals, pa.string()))


def _is_frame_of(library: str, table: object) -> bool:
    # A library that has not been imported cannot have made the table.
    return library in sys.modules and isinstance(table, sys.modules[library].DataFrame)
