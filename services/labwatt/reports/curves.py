"""Plots that compare models. Each highlights the first model that it is given."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter
from matplotlib.transforms import Bbox

from labwatt.bundle.manifest import Floor, ModelCard
from labwatt.bundle.profile import Profile
from labwatt.core import formats
from labwatt.core.arrays import Flags, Floats
from labwatt.evaluation.answers import Answers
from labwatt.evaluation.reliability import reliability
from labwatt.evaluation.roc import roc_curve
from labwatt.evaluation.thresholds import net_benefit
from labwatt.reports.plots import ACCENT, FAINT, HALF_WIDTH_INCHES, INK, MUTED, WARNING, plot

_MOST_CURVE_POINTS = 400
# A label may stand at these offsets from its point, in typographic points. The nearest come first.
_LABEL_OFFSETS = [(x, y) for y in (0, 9, -9, 18, -18, 27, -27, 36, -36, 45, -45) for x in (9, -9)]


def clinical_plots(answers: dict[str, Answers], classes: Sequence[str]) -> dict[str, Markup]:
    """Returns those of the "roc", "calibration" and "decision" plots that the answers allow."""
    name, first = next(iter(answers.items()))
    if len(np.unique(first.truth[first.scored])) < 2:
        return {}
    plots = {"calibration": calibration_plot(answers)}
    if len(classes) > 2:
        return plots | {"roc": class_roc_plot(first, classes)}
    return plots | {"roc": roc_plot(answers), "decision": decision_plot(name, first)}


def roc_plot(answers: dict[str, Answers]) -> Markup:
    """Draws each model's ROC curve for a task of two classes, with a dot at each cutoff."""
    with plot(HALF_WIDTH_INCHES, HALF_WIDTH_INCHES) as chart:
        for rank, (name, each) in enumerate(answers.items()):
            truth, called = each.truth[each.scored], each.called[each.scored]
            _draw_roc(chart.axes, name, truth == 1, each.probabilities[each.scored, 1], rank)
            # These are the same specimens, unless a grey zone lies between two cutoffs.
            for above in called == 1, called != 0:
                point = above[truth == 0].mean(), above[truth == 1].mean()
                chart.axes.plot(*point, "o", color=f"C{rank}", mec="white", ms=7, zorder=10 - rank)
        _unit_square(chart.axes, "False positives (1 − specificity)", "Sensitivity", "lower right")
    return chart.svg


def class_roc_plot(answers: Answers, classes: Sequence[str]) -> Markup:
    """Draws one model's ROC curve for each class against the rest."""
    truth, probabilities = answers.truth[answers.scored], answers.probabilities[answers.scored]
    with plot(HALF_WIDTH_INCHES, HALF_WIDTH_INCHES) as chart:
        for index in np.unique(truth):
            _draw_roc(chart.axes, classes[index], truth == index, probabilities[:, index], 1)
        _unit_square(chart.axes, "False positives (1 − specificity)", "Sensitivity", "lower right")
    return chart.svg


def calibration_plot(answers: dict[str, Answers]) -> Markup:
    """Draws how often each model's probabilities came true.

    With two classes they are those of the positive class, and otherwise of the class answered.
    """
    with plot(HALF_WIDTH_INCHES, HALF_WIDTH_INCHES) as chart:
        for rank, (name, each) in enumerate(answers.items()):
            truth, probabilities = each.truth[each.scored], each.probabilities[each.scored]
            about = 1 if probabilities.shape[1] == 2 else each.called[each.scored]
            bins = reliability(truth == about, probabilities[np.arange(len(truth)), about])
            given, seen = [mean for mean, _ in bins], [share for _, share in bins]
            width = 1.1 if rank else 2
            chart.axes.plot(given, [s.value for s in seen], "o-", label=name, ms=3.5, lw=width)
            if not rank:
                lows, highs = [s.low for s in seen], [s.high for s in seen]
                chart.axes.fill_between(given, lows, highs, color=ACCENT, alpha=0.12, lw=0)
        _unit_square(chart.axes, "Probability given", "Share that proved so", "upper left")
    return chart.svg


def decision_plot(name: str, answers: Answers) -> Markup:
    """Draws a model's net benefit in a task of two classes, beside acting on all and on none."""
    thresholds, truth = np.arange(1, 100) / 100, answers.truth
    risks = np.where(answers.scored, answers.probabilities[:, 1], np.nan)
    of_model = 100 * net_benefit(truth, risks, thresholds)
    of_all = 100 * net_benefit(truth, np.ones(len(truth)), thresholds)
    # With a rare outcome, everything of interest happens at the lowest thresholds.
    last_useful = thresholds[of_model > 0].max(initial=truth.mean())
    most = max(100 * truth.mean(), 0.1)
    with plot(height_inches=2.9) as chart:
        axes = chart.axes
        axes.plot(thresholds, of_model, label=f"Act on {name}", lw=2, zorder=3)
        axes.plot(thresholds, of_all, label="Act on every specimen", color=WARNING, lw=1.1)
        axes.axhline(0, label="Act on none", color=MUTED, lw=1.1, ls=(0, (4, 3)))
        axes.set(xlim=(0, min(1, last_useful + 0.1)), ylim=(-0.15 * most, 1.08 * most))
        axes.set(xlabel="Risk at which one would act", ylabel="Net benefit per 100 specimens")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend(loc="upper right")
    return chart.svg


def efficient_models(cards: Sequence[ModelCard], profile: Profile, figure: str) -> list[str]:
    """Returns the models that no cheaper model matches on a figure, from the cheapest."""
    names, best = [], -np.inf
    for card in sorted(cards, key=lambda card: profile.costs[card.name].joules):
        if card.figures[figure].value > best:
            names.append(card.name)
            best = card.figures[figure].value
    return names


def cost_plot(
    cards: Sequence[ModelCard], profile: Profile, floor: Floor, label: str, default: str | None
) -> Markup:
    """Plots the floor's figure, called `label`, against energy, and joins the efficient models."""
    figures = {card.name: card.figures[floor.figure] for card in cards}
    points = {name: (profile.costs[name].joules, each.value) for name, each in figures.items()}
    efficient = efficient_models(cards, profile, floor.figure)
    with plot(height_inches=max(4.4, 0.33 * len(cards))) as chart:
        axes = chart.axes
        frontier = np.array([points[name] for name in efficient]).T
        axes.step(*frontier, where="post", color=ACCENT, lw=1, alpha=0.6)
        for name, (joules, value) in points.items():
            colour = ACCENT if name in efficient else MUTED
            axes.vlines(joules, figures[name].low, figures[name].high, colour, lw=1.2, alpha=0.35)
            marker, size = ("*", 15) if name == default else ("o", 6.5)
            face = colour if name in efficient else "white"
            axes.plot(joules, value, marker, color=colour, mfc=face, ms=size, zorder=3)
        axes.axhline(floor.min_value, color=WARNING, lw=1, ls=(0, (4, 3)))
        place = axes.get_yaxis_transform()
        axes.text(
            1, floor.min_value, "floor", transform=place, color=WARNING, ha="right", va="bottom"
        )
        axes.set(xscale="log", ylabel=label)
        axes.set_xlabel(f"Energy per specimen, {formats.energy_source(profile.energy_source)}")
        costs = [joules for joules, _ in points.values()]
        axes.set_xlim(min(costs) / 3.2, max(costs) * 3.2)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: formats.joules(value)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        chart.figure.draw_without_rendering()
        _name_points(axes, points, efficient)
    return chart.svg


def _name_points(axes: Axes, points: dict[str, tuple[float, float]], bold: list[str]) -> None:
    """Puts each name in the nearest free place, with a leader line unless it is level."""
    centres = axes.transData.transform(list(points.values()))
    taken = [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in centres]
    for name in sorted(points, key=lambda name: name not in bold):
        own = list(points).index(name)
        style = {"color": INK, "weight": "bold"} if name in bold else {"color": MUTED}
        text = axes.annotate(name, points[name], (0, 0), textcoords="offset points", va="center")
        text.set(size=8, in_layout=False, bbox={"fc": "white", "lw": 0, "pad": 0.5}, **style)
        for x, y in _LABEL_OFFSETS:
            text.set(position=(x, y), ha="left" if x > 0 else "right")
            # A label without a leader line is read as belonging to the nearest point.
            anchor = centres[own] + np.array([x, y]) * axes.figure.dpi / 72
            is_nearest = np.linalg.norm(centres - anchor, axis=1).argmin() == own
            if (y or is_nearest) and not text.get_window_extent().count_overlaps(taken):
                break
        taken.append(text.get_window_extent())
        if y:
            leader = {"arrowstyle": "-", "color": MUTED, "lw": 0.5, "shrinkA": 0, "shrinkB": 3}
            axes.annotate("", points[name], (x, y), textcoords="offset points", arrowprops=leader)


def _draw_roc(axes: Axes, name: str, positive: Flags, scores: Floats, rank: int) -> None:
    curve = roc_curve(positive, scores)
    points = np.array([np.r_[0, 1 - curve.specificity], np.r_[0, curve.sensitivity]])
    # Only corners are drawn: with a rare class, evenly spaced points would cut them off.
    moved = np.diff((points * _MOST_CURVE_POINTS).astype(int)).any(axis=0)
    corners = points[:, np.r_[True, moved] | np.r_[moved, True]]
    axes.plot(*corners, label=name, lw=1.1 if rank else 2, zorder=2 if rank else 3)


def _unit_square(
    axes: Axes, x_label: str, y_label: str, legend_place: Literal["lower right", "upper left"]
) -> None:
    axes.plot([0, 1], [0, 1], color=FAINT, lw=1, ls=(0, (4, 3)), zorder=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=x_label, ylabel=y_label, aspect=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc=legend_place).set_in_layout(False)
