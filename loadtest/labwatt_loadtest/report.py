"""Renders a load test as one HTML page."""

from collections.abc import Sequence

import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from labwatt.reports import plots
from labwatt.reports.page import render
from labwatt_loadtest import table
from labwatt_loadtest.result import LoadResult, LoadRun

_MAX_TIME_STEPS = 40
_MIN_ANSWERS_PER_STEP = 20
# Line styles tell models apart when there are more models than colours.
_LINES = cycler(linestyle=["-", "--", ":"]) * cycler(color=plots.PALETTE)


def report(runs: Sequence[LoadRun], breaches: Sequence[str]) -> str:
    """Returns the page for these runs, with the limits that they breached at the top."""
    results = [run.result for run in runs]
    answered = [run for run in runs if run.log.latency_seconds]
    counted = [result for result in results if result.joules_per_request is not None]
    return render(
        "loadtest.html",
        results=results,
        breaches=breaches,
        table=table,
        timeline=_timeline(answered) if answered else None,
        percentiles=_percentiles(answered) if answered else None,
        energy=_energy(counted) if counted else None,
    )


def _timeline(runs: Sequence[LoadRun]) -> Markup:
    with plots.plot(height_inches=3.0, columns=2) as chart:
        throughput, latency = chart.panels
        for run, line in zip(runs, _LINES(), strict=False):
            times, latencies = np.array(run.log.answered_seconds), np.array(run.log.latency_seconds)
            steps = int(np.clip(len(times) // _MIN_ANSWERS_PER_STEP, 2, _MAX_TIME_STEPS))
            counts, edges = np.histogram(times, steps, (0, run.result.seconds))
            by_step = np.split(latencies, np.cumsum(counts)[:-1])
            p99 = [np.percentile(step, 99) if len(step) else np.nan for step in by_step]
            middles = (edges[:-1] + edges[1:]) / 2
            throughput.plot(middles, counts / np.diff(edges), **line)
            latency.plot(middles, p99, **line)
        throughput.set(title="Answers a second", xlabel="Seconds")
        latency.set(title="99th percentile of latency", xlabel="Seconds")
        latency.yaxis.set_major_formatter(EngFormatter("s"))
        for panel in chart.panels:
            panel.set_ylim(0, 1.1 * panel.dataLim.y1)
    return chart.svg


def _percentiles(runs: Sequence[LoadRun]) -> Markup:
    with plots.plot(height_inches=3.2) as chart:
        axes = chart.axes
        for run, line in zip(runs, _LINES(), strict=False):
            # The axis is "one request in N is slower", so that 90%, 99% and 99.9% are evenly
            # spaced.
            one_in = np.geomspace(1, max(2, len(run.log.latency_seconds)), 200)
            latencies = np.quantile(run.log.latency_seconds, 1 - 1 / one_in)
            axes.loglog(one_in, latencies, label=run.result.name, **line)
        ticks = [tick for tick in (2, *10 ** np.arange(1, 8)) if tick <= axes.dataLim.x1]
        axes.set_xticks(ticks, [f"{100 - 100 / tick:.8g}%" for tick in ticks])
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(EngFormatter("s"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set(title="Latency by percentile")
        chart.figure.legend(loc="outside right upper")
    return chart.svg


def _energy(results: Sequence[LoadResult]) -> Markup:
    above_idle, with_idle, receipts, model = np.array(
        [
            (
                result.joules_per_request,
                result.joules_per_request_with_idle,
                result.receipt_joules_per_request,
                result.model_joules_per_request,
            )
            for result in results
        ]
    ).T
    rows = np.arange(len(results))
    with plots.plot(height_inches=1.3 + 0.35 * len(results)) as chart:
        axes = chart.axes
        axes.barh(rows, with_idle, 0.6, color=plots.FAINT, label="Idle")
        axes.barh(rows, above_idle, 0.6, color=plots.ACCENT, label="Reading and transport")
        axes.barh(rows, model, 0.6, color=plots.WARNING, label="Model")
        axes.plot(receipts, rows, "D", color=plots.INK, markerfacecolor="white", label="Receipts")
        axes.set_yticks(rows, [result.name for result in results])
        axes.set(title="Energy per request", ylim=(len(results) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(EngFormatter("J"))
        axes.grid(axis="y", visible=False)
        chart.figure.legend(loc="outside lower center", ncols=4)
    return chart.svg
