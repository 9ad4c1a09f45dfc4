"""The report on a spectra task, written for a microbiologist."""

import numpy as np
from markupsafe import Markup

from labwatt.reports.plots import FAINT, INK, PALETTE, plot
from labwatt.reports.table import render_models
from labwatt.spectra.features import FeatureSet
from labwatt.training.publish import PendingVersion
from labwatt.training.spectra.findings import SpectraFindings

_MOST_CLASSES_DRAWN = len(PALETTE)
# The plot ends where this share of all the signal has been passed.
_SHARE_OF_SIGNAL_DRAWN = 0.97
_CLOSE_UPS, _CLOSE_UP_DA = 4, 40


def spectra_report(findings: SpectraFindings, version: PendingVersion) -> str:
    """Returns the report as one self-contained HTML page."""
    has_traces = not findings.spec.guard.limits.takes_peak_lists
    drawn = FeatureSet.BINS if has_traces else FeatureSet.PEAKS
    largest = np.argsort(-np.array(findings.training_sizes), kind="stable")[:_MOST_CLASSES_DRAWN]
    labels = sorted(largest.tolist())
    return render_models(
        "spectra.html",
        findings,
        version,
        drawn_classes=len(labels),
        means_plot=_means_plot(findings, drawn, labels),
        close_ups=_close_ups(findings, drawn, labels),
    )


def _means_plot(findings: SpectraFindings, drawn: FeatureSet, labels: list[int]) -> Markup:
    """Draws each class's mean spectrum in a panel of its own, with the markers behind them."""
    masses, means = drawn.lower_edges_da() + drawn.width_da / 2, findings.mean_spectra
    signal = means.sum(axis=0).cumsum()
    end = masses[signal.searchsorted(_SHARE_OF_SIGNAL_DRAWN * signal[-1])]
    end = max([end, *(each.lower_mass_da + 200 for each in findings.markers)])
    centres = [
        each.lower_mass_da + findings.spec.features.width_da / 2 for each in findings.markers
    ]
    with plot(height_inches=0.6 + 1.15 * len(labels), rows=len(labels)) as chart:
        for axes, label, colour in zip(chart.panels, labels, PALETTE, strict=False):
            axes.vlines(centres, 0, 1.05, FAINT, linewidth=0.8, linestyles="dashed")
            shown = masses <= end
            axes.plot(masses[shown], means[label, shown] / means.max(), colour, linewidth=0.7)
            name, size = findings.spec.target.classes[label], findings.training_sizes[label]
            axes.set(title=f"{name} ({size:,} isolates)", xlim=(masses[0], end), ylim=(0, 1.05))
            axes.set_yticks([])
            axes.grid(False)
        chart.panels[-1].set_xlabel("m/z (Da)")
    return chart.svg


def _close_ups(findings: SpectraFindings, drawn: FeatureSet, labels: list[int]) -> Markup:
    """Draws the classes' means over each other, around each of the first few markers."""
    masses, markers = drawn.lower_edges_da() + drawn.width_da / 2, findings.markers[:_CLOSE_UPS]
    width = findings.spec.features.width_da
    with plot(height_inches=2.2, columns=len(markers)) as chart:
        for axes, marker in zip(chart.panels, markers, strict=True):
            low = marker.lower_mass_da
            near = np.abs(masses - low - width / 2) <= _CLOSE_UP_DA
            axes.axvspan(low, low + width, color=INK, alpha=0.1, linewidth=0)
            for label, colour in zip(labels, PALETTE, strict=False):
                axes.plot(masses[near], findings.mean_spectra[label, near], colour, linewidth=1.2)
            axes.set(title=f"{low:,} to {low + width:,} Da", yticks=[], ylim=(0, None))
            axes.locator_params("x", nbins=3)
    return chart.svg
