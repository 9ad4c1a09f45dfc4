"""Writes the graph that leads from `features`, through a user's model, to `probabilities`."""

import math

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.imported.columns import (
    GraphColumn,
    LookupColumn,
    NumberColumn,
    objects,
    replaced,
    write_positions,
)
from labwatt.training.imported.feeds import Feeds
from labwatt.training.imported.user_model import InputArrays, UserModel

# With this share added, a probability is rounded up to float32, and never down. One that is exactly
# at the cutoff, as 70 votes of 100 are at 0.7, then stays positive.
_ROUNDING_SHARE = 2.0**-24


def wrapped(
    model: UserModel, feeds: Feeds, shares: Floats, fields: int, sample: InputArrays
) -> bytes:
    """Returns the ONNX file. `shares` turns the model's classes into the task's."""
    graph = FeatureGraph(fields)
    probabilities = model.write(graph, _input_columns(graph, model, feeds), sample)
    if not np.array_equal(shares, np.eye(len(shares))):
        probabilities = graph.add("MatMul", probabilities, shares)
    excess = graph.add("Mul", probabilities, np.array(_ROUNDING_SHARE))
    probabilities = graph.add("Add", probabilities, excess)
    probabilities = graph.add("Clip", probabilities, np.array(0.0), np.array(1.0))
    return graph.finish(probabilities=(graph.to_float(probabilities), ["rows", shares.shape[1]]))


def _input_columns(graph: FeatureGraph, model: UserModel, feeds: Feeds) -> list[GraphColumn]:
    columns: list[GraphColumn] = []
    fills: dict[int, float] = {}
    for index, (given, feed) in enumerate(zip(model.inputs, feeds, strict=True)):
        # An input that the model drops still needs a column, and any will do.
        position = feed.position if feed else 0
        is_single = feed is not None and feed.is_single
        column = NumberColumn(
            graph.features, graph.fields, position, "single" if is_single else "decimal"
        )
        if given.takes_words or (feed and feed.values):
            values = objects([*feed.values, feed.gap] if feed else [""])
            columns.append(LookupColumn(write_positions(graph, column, len(values) - 1), values))
            continue
        columns.append(column)
        if feed and feed.gap is not None and not math.isnan(feed.gap):
            fills[index] = feed.gap
    for precision in ("single", "decimal"):
        chosen = [index for index in fills if getattr(columns[index], "precision", "") == precision]
        new = [fills[index] for index in chosen]
        filled = replaced(graph, [columns[index] for index in chosen], math.nan, new)
        for index, each in zip(chosen, filled, strict=True):
            columns[index] = each
    return columns
