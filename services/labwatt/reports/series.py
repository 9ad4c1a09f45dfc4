"""The report on an early-warning task."""

from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from labwatt.evaluation.alarms import Alarms
from labwatt.evaluation.roc import auroc_difference
from labwatt.lab.guard.limits import ANY_NUMBER, limits_of
from labwatt.lab.schema import Field
from labwatt.reports import curves
from labwatt.reports.page import render
from labwatt.reports.plots import HALF_WIDTH_INCHES, plot
from labwatt.training.publish import PendingVersion
from labwatt.training.series.findings import SeriesFindings

_POINTS_IN_TIME = 16
# An hour is plotted only if at least this share of the stays reach it.
_LEAST_SHARE_PRESENT = 0.25


def series_report(findings: SeriesFindings, version: PendingVersion) -> str:
    """Returns the report as one self-contained HTML page."""
    draft, spec = version.draft, findings.spec
    cards = {model.card.name: model.card for model in draft.models}
    lead = draft.default_model or max(cards, key=lambda name: cards[name].validation_score)
    compared = {lead: findings.alarms[lead]} | {
        each.name: each.alarms for each in findings.baselines
    }
    answers = {name: alarms.at_end for name, alarms in compared.items()}
    truth, scored = answers[lead].truth, answers[lead].scored
    scores = {name: each.probabilities[scored] for name, each in answers.items()}
    lengths = [len(hourly) for hourly in findings.alarms[lead].scores if len(hourly)]
    last_hour = int(np.quantile(lengths, 1 - _LEAST_SHARE_PRESENT))
    return render(
        "series.html",
        draft=draft,
        spec=spec,
        findings=findings,
        version=version,
        cards=cards,
        lead=lead,
        scorers={**findings.alarms, **compared},
        descriptions={each.name: each.description for each in findings.baselines},
        gains={
            each.name: auroc_difference(truth[scored], scores[lead], scores[each.name])
            for each in findings.baselines
        },
        paces={field: sign.pace for sign in reversed(spec.signs) for field in sign.fields},
        accepted_ranges=list(map(_accepted_range, spec.inputs.fields)),
        performance=findings.held_out.performances[lead],
        gaps=draft.gaps,
        # A ward score's points are no probabilities, so only the ROC curves show the baselines.
        plots=curves.clinical_plots({lead: answers[lead]}, spec.target.classes)
        | {"roc": curves.roc_plot(answers)},
        auroc_plot=_auroc_by_hour(compared, last_hour),
        alarm_plot=_alarmed_by_hour(compared, last_hour),
    )


def _accepted_range(field: Field) -> str:
    low, high = limits_of(field).accepted
    if field.words or (low, high) == ANY_NUMBER:
        return ""
    least, most = _three_digits(low), _three_digits(high)
    if high == ANY_NUMBER.high:
        return f"{least} or more"
    return f"up to {most}" if low == ANY_NUMBER.low else f"{least} to {most}"


def _three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.15g}"


def _auroc_by_hour(scorers: Mapping[str, Alarms], last_hour: int) -> Markup:
    hours = np.unique(np.linspace(1, last_hour, _POINTS_IN_TIME).round()).astype(int).tolist()
    with plot(height_inches=3.4) as chart:
        for rank, (name, alarms) in enumerate(scorers.items()):
            figures = {}
            for hour in hours:
                if figure := alarms.auroc_at(hour):
                    figures[hour] = figure
            values = [figure.value for figure in figures.values()]
            chart.axes.plot(list(figures), values, "o-", label=name, ms=3, lw=1.1 if rank else 2)
            if not rank:
                lows = [figure.low for figure in figures.values()]
                highs = [figure.high for figure in figures.values()]
                chart.axes.fill_between(list(figures), lows, highs, alpha=0.12, lw=0)
        chart.axes.set(xlabel="Hours since admission", ylabel="AUROC", xlim=(0, None))
        chart.figure.legend(loc="outside upper right", ncols=len(scorers))
    return chart.svg


def _alarmed_by_hour(scorers: Mapping[str, Alarms], last_hour: int) -> Markup:
    hours = range(last_hour + 1)
    with plot(2 * HALF_WIDTH_INCHES, 3.3, columns=2) as chart:
        titles = {1: "Stays with the outcome", 0: "Stays without it"}
        for axes, (outcome, title) in zip(chart.panels, titles.items(), strict=True):
            for rank, (name, alarms) in enumerate(scorers.items()):
                shares = [alarms.share_alarmed(outcome, hour) for hour in hours]
                axes.step(hours, shares, where="post", label=name, lw=1.1 if rank else 2)
            axes.set(
                title=title, xlabel="Hours since admission", xlim=(0, last_hour), ylim=(0, 1.02)
            )
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        chart.axes.set_ylabel("Alarmed so far")
        lines, names = chart.axes.get_legend_handles_labels()
        chart.figure.legend(lines, names, loc="outside upper right", ncols=len(scorers))
    return chart.svg
