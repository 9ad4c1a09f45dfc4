"""The report's risk factors: a ranking of the fields, and each one's curve in its own unit.

Everything is read from the saved explainers, so the page shows what `explain` will answer.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from labwatt.backends.onnx_runtime import Graph
from labwatt.bundle.model import Model
from labwatt.bundle.table import TableSpec
from labwatt.core.arrays import Flags, Floats, Matrix
from labwatt.lab.schema import Field
from labwatt.reports import page, plots

MOST_FACTORS = 24
_MOST_WORDS = 8
_CURVE_POINTS = 200
_RANKING_ROWS = 2000
_PANELS_ACROSS = 3
# An axis is logarithmic if the upper tail is this many times as long as the lower one.
_SKEWED = 8
_HIGHEST_ODDS_RATIO_SHOWN = 10_000


@dataclass(frozen=True)
class Axis:
    """The values at which a field's curve is drawn."""

    points: Matrix
    labels: list[str]
    is_discrete: bool
    is_logarithmic: bool = False


@dataclass(frozen=True)
class Factor:
    """One field's row in the ranking, and its curves."""

    field: Field
    # The mean distance of a specimen's contribution from the average one.
    influence: float
    axis: Axis
    deciles: Floats
    # This has a row for each model, with the best first. With more than two classes, it has a row
    # for each class of the best model.
    curves: Floats

    @property
    def title(self) -> str:
        """The field's name, with its unit."""
        name, unit = self.field.name, self.field.unit
        return name if unit in name else f"{name} ({unit})"

    @property
    def lowest_at(self) -> str:
        """The values at which the best model's risk is lowest."""
        return self._where(self.curves[0] == self.curves[0].min())

    @property
    def highest_at(self) -> str:
        """The values at which the best model's risk is highest."""
        return self._where(self.curves[0] == self.curves[0].max())

    @property
    def odds_ratio(self) -> str:
        """The ratio of the highest odds to the lowest, as text."""
        log_odds = np.ptp(self.curves[0])
        if log_odds > np.log(_HIGHEST_ODDS_RATIO_SHOWN):
            return f"over {_HIGHEST_ODDS_RATIO_SHOWN:,}"
        return _number(np.exp(log_odds))

    def _where(self, reached: Flags) -> str:
        labels = [self.axis.labels[index] for index in np.flatnonzero(reached)]
        if self.axis.is_discrete:
            return ", ".join(labels)
        return labels[0] if labels[0] == labels[-1] else f"{labels[0]} to {labels[-1]}"


def risk_factors_section(models: Sequence[Model], spec: TableSpec, features: Matrix) -> Markup:
    """Returns the section as HTML, which is empty if no model can explain itself.

    `features` are the training rows.
    """
    by_score = sorted(models, key=lambda model: -model.card.validation_score)
    explainers = {model.card.name: Graph(model.explainer) for model in by_score if model.explainer}
    if not explainers:
        return Markup()
    best, classes = next(iter(explainers)), spec.target.classes
    influences = _influences(explainers[best], features)
    in_use = [column for column in np.argsort(-influences, kind="stable") if influences[column]]
    drawn = list(explainers.values()) if len(classes) == 2 else [explainers[best]]
    factors = [
        _factor(spec.inputs.fields[column], column, influences[column], features, drawn)
        for column in in_use[:MOST_FACTORS]
    ]
    lines = list(explainers) if len(classes) == 2 else classes[: len(plots.PALETTE)]
    return Markup(
        page.render(
            "risk_factors.html",
            best=best,
            classes=classes,
            lines=lines,
            factors=factors,
            in_use=len(in_use),
            total_influence=influences.sum(),
            unused=[spec.inputs.fields[column].name for column in np.flatnonzero(influences == 0)],
            curves=_plot(factors, lines) if factors else None,
        )
    )


def _contributions(explainer: Graph, rows: Matrix) -> Floats:
    return explainer({"features": np.ascontiguousarray(rows)})["contributions"].astype(float)


def _influences(explainer: Graph, features: Matrix) -> Floats:
    sample = np.random.default_rng(0).permutation(len(features))[:_RANKING_ROWS]
    parts = _contributions(explainer, features[sample])
    if parts.shape[1] > 1:
        # What a field adds to every class alike does not change the probabilities.
        parts -= parts.mean(axis=1, keepdims=True)
    return np.asarray(np.abs(parts - parts.mean(axis=0)).mean(axis=(0, 1)).round(9))


def _factor(
    field: Field, column: int, influence: float, features: Matrix, explainers: Sequence[Graph]
) -> Factor:
    values = features[~np.isnan(features[:, column]), column]
    axis = _axis(field, values)
    probes = np.full((len(axis.points), features.shape[1]), np.nan, np.float32)
    probes[:, column] = axis.points
    curves = np.vstack([_contributions(graph, probes)[:, :, column].T for graph in explainers])
    return Factor(field, influence, axis, np.quantile(values, np.arange(1, 10) / 10), curves)


def _axis(field: Field, values: Matrix) -> Axis:
    distinct, counts = np.unique(values, return_counts=True)
    if field.words:
        commonest = np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_WORDS]])
        return Axis(commonest, [field.words[int(word)] for word in commonest], is_discrete=True)
    if len(distinct) <= 3:
        return Axis(distinct, [f"{value:g}" for value in distinct], is_discrete=True)
    # The outermost values would stretch the axis, and each is one patient's.
    low, median, high = np.quantile(values.astype(float), [0.005, 0.5, 0.995])
    if low == high:
        low, high = distinct[0], distinct[-1]
    is_logarithmic = bool(low > 0 and high > 10 * low and high - median > _SKEWED * (median - low))
    points = (np.geomspace if is_logarithmic else np.linspace)(low, high, _CURVE_POINTS)
    # Labels need enough digits to tell a specific gravity of 1.005 from 1.030.
    digits = 3 + int(math.log10(max(abs(low), abs(high), high - low) / (high - low)))
    labels = [_number(point, digits) for point in points]
    return Axis(points.astype(np.float32), labels, False, is_logarithmic)


def _plot(factors: Sequence[Factor], lines: Sequence[str]) -> Markup:
    rows = math.ceil(len(factors) / _PANELS_ACROSS)
    with plots.plot(height_inches=0.4 + 1.85 * rows, rows=rows, columns=_PANELS_ACROSS) as chart:
        for axes, factor in zip(chart.panels, factors, strict=False):
            _draw(axes, factor, len(lines))
        for axes in chart.panels[len(factors) :]:
            axes.remove()
        handles = chart.axes.lines[: len(lines)]
        labels = [_shorten(line, 28) for line in lines]
        chart.figure.legend(handles, labels, loc="outside upper left", ncols=4)
        chart.figure.supylabel("Multiplies the odds by", fontsize=9)
    return chart.svg


def _draw(axes: Axes, factor: Factor, lines: int) -> None:
    axis, odds = factor.axis, np.exp(factor.curves[:lines])
    for index, line in enumerate(odds):
        if axis.is_discrete:
            beside = 0.5 * (index - (lines - 1) / 2) / (lines + 1)
            axes.plot(np.arange(len(line)) + beside, line, "o", markersize=5)
        else:
            axes.plot(axis.points, line, zorder=3 - index / lines)
    if axis.is_discrete:
        labels = [_shorten(label, 14) for label in axis.labels]
        axes.set_xticks(range(len(labels)), labels)
        if len(labels) * max(map(len, labels)) > 26:
            for text in axes.get_xticklabels():
                text.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
        axes.set_xlim(-0.6, len(labels) - 0.4)
    else:
        _draw_scale(axes, factor)
    axes.axhline(1, color=plots.MUTED, linewidth=0.8)
    axes.set_title(_shorten(factor.title, 32))
    axes.set_yscale("log")
    low, high = min(odds.min(), 1 / 2) / 1.3, max(odds.max(), 2) * 1.3
    axes.set_ylim(low, high)
    axes.yaxis.set_major_locator(_log_ticks(low, high))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def _draw_scale(axes: Axes, factor: Factor) -> None:
    low, high = factor.axis.points[[0, -1]]
    if factor.axis.is_logarithmic:
        axes.set_xscale("log")
    locator = _log_ticks(low, high) if factor.axis.is_logarithmic else MaxNLocator(4)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _number(value, 6)))
    axes.vlines(factor.deciles, 0, 0.05, plots.MUTED, transform=axes.get_xaxis_transform(), lw=0.8)


def _log_ticks(low: float, high: float) -> LogLocator:
    return LogLocator(subs=(1, 2, 5) if high < 60 * low else (1,), numticks=7)


def _number(value: float, digits: int = 2) -> str:
    """Writes a number to so many significant digits, without an exponent."""
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def _shorten(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
