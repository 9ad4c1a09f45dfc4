import asyncio
import itertools

from labwatt_client import pb
from labwatt_loadtest.counters import EnergySpent, read_counters, spent_between
from labwatt_loadtest.limits import LoadLimits
from labwatt_loadtest.log import RequestLog
from labwatt_loadtest.plan import Plan
from labwatt_loadtest.report import report
from labwatt_loadtest.result import LoadRun, summarise


def status(instance, node, request_joules=0, idle_joules=0):
    return pb.EnergyStatus(
        instance=instance,
        node=node,
        source="rapl",
        request_joules=request_joules,
        idle_joules=idle_joules,
        other_joules=1000 * request_joules,
    )


def counters(*statuses):
    return {each.instance: each for each in statuses}


def run(*, cores=0.3, lateness=0.0, receipt_joules=1.0, sources=("rapl",), counted=True):
    log = RequestLog()
    log.answered_seconds.extend(index / 100 for index in range(100))
    log.latency_seconds.extend([0.0625] * 100)
    log.lateness_seconds.extend([lateness] * 100)
    log.specimens, log.receipt_joules, log.sources = 400, receipt_joules, set(sources)
    log.models["<b>lr"], log.errors["UNAVAILABLE"] = 100, 25
    spent = EnergySpent(1.0, 3.0, 0.1, {"rapl"}) if counted else None
    return LoadRun(summarise("uti", Plan(rate=100, duration=1), log, 1.0, cores, spent), log)


def test_each_process_counts_and_each_machines_idle_counts_once():
    before = counters(status("gateway", "a"), status("trees", "a"), status("neural", "b", 5, 5))
    after = counters(
        status("gateway", "a", 1, 10), status("trees", "a", 2, 10), status("neural", "b", 9, 25)
    )
    assert spent_between(before, after) == EnergySpent(7, 30, 0, {"rapl"})
    assert spent_between(before, after | counters(status("restarted", "b"))) is None


def test_every_replica_behind_an_address_is_found():
    class Replicas:
        turns = itertools.cycle("abcde")

        async def status(self):
            return pb.GetStatusResponse(energy=[status(next(self.turns), "node")])

    assert set(asyncio.run(read_counters(Replicas()))) == set("abcde")


def test_energy_is_divided_among_answers():
    result = run().result
    assert (result.joules_per_request, result.joules_per_request_with_idle) == (0.01, 0.04)
    assert (result.joules_per_specimen, result.joules_per_specimen_with_idle) == (0.0025, 0.01)
    assert (result.requests, result.energy_source, result.notes) == (125, "rapl", [])


def test_the_generator_owns_up_when_it_was_busy_or_late():
    assert not run(lateness=0.01).result.generator_was_bottleneck
    assert run(lateness=0.05).result.generator_was_bottleneck
    assert "95% of the one core" in run(cores=0.95).result.notes[0]


def test_doubtful_energy_is_pointed_out():
    assert "add up to 50%" in run(receipt_joules=0.5).result.notes[0]
    partly = run(sources=("rapl", "estimate")).result
    assert (partly.energy_source, "part of the run" in partly.notes[0]) == ("estimate", True)


def test_limits():
    result = run().result
    assert (
        LoadLimits().breaches(result) == LoadLimits(0.2, 0.0625, 100, 0.01).breaches(result) == []
    )
    assert LoadLimits(0, 0.05, 101, 0.002).breaches(result) == [
        "The error rate was 20%, over 0%.",
        "The 99th percentile of latency was 62.5 ms, over 50 ms.",
        "The energy per request was 10 mJ, over 2 mJ.",
        "Throughput was 100.0 requests a second, under 101.",
    ]
    assert "unknown" in LoadLimits(max_joules_per_request=1).breaches(run(counted=False).result)[0]


def test_the_report_plots_what_there_is_and_keeps_names_as_text():
    page = report([run(), run(counted=False)], ["Too slow."])
    assert (page.count("<svg"), "Too slow." in page, "<b>lr" in page) == (3, True, False)

    silent = RequestLog()
    nothing = LoadRun(summarise("uti", Plan(), silent, 1.0, 0.1, None), silent)
    assert "<svg" not in report([nothing], [])
    assert LoadLimits().breaches(nothing.result) == ["No request was answered."]
