import shutil

import pytest
from prometheus_client import CollectorRegistry
from pytest import approx

from labwatt.energy.accountant import Accountant
from labwatt.energy.charge import Charge
from tests.support.machine import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def started(machine, **options):
    accountant = Accountant(machine.settings(**options), "gateway", machine)
    accountant.tick()
    return accountant


def serve(machine, accountant, requests, *, apart, claimed=100e-6, unclaimed=400e-6):
    charges = []
    for _ in range(requests):
        machine.work(apart, claimed + unclaimed)
        charges.append(accountant.charge(claimed, 0))
    return charges


def test_work_that_is_charged_apart_is_on_no_receipt(machine):
    accountant = started(machine, meter="none", joules_per_cpu_second=3)
    for _ in range(2000):
        (charge,) = serve(machine, accountant, 1, apart=0.001)
        machine.work(0.001, 300e-6)
        apart = accountant.charge_apart(300e-6)
    assert (charge.cpu_seconds, apart.joules) == (approx(500e-6, rel=0.02), approx(900e-6))


def test_a_sum_is_an_estimate_if_either_part_is():
    measured, estimated = Charge(1, 2, 3, "rapl"), Charge(10, 20, 30, "estimate")
    assert measured + measured == Charge(2, 4, 6, "rapl")
    assert measured + estimated == estimated + measured == Charge(11, 22, 33, "estimate")


def test_without_a_meter_the_coefficient_applies_and_the_status_says_why(machine):
    accountant = started(machine, meter="none", joules_per_cpu_second=3)
    machine.run(10, accountant.tick, own_cores=0.5, other_cores=1)
    charge, status = accountant.charge(0.001, 0.002), accountant.status()
    assert (charge.source, charge.model_joules) == ("estimate", approx(0.006))
    assert charge.joules == approx(3 * charge.cpu_seconds)
    assert (status.request_joules, status.other_joules) == (approx(15), approx(30))
    assert status.idle_joules == approx(0.74 * 4 * 10)
    assert "--meter none" in status.meter_problem
    assert machine.calibrations == 0


@pytest.mark.parametrize("neighbours", [0, 1, 3])
def test_a_quiet_server_learns_the_machine_within_seconds(machine, neighbours):
    accountant = started(machine)
    assert accountant.charge(0.001, 0).source == "estimate"
    machine.run(2, accountant.tick, other_cores=neighbours)
    tariff = accountant.tariff
    assert (tariff.source, tariff.problem) == ("rapl", "")
    assert tariff.idle_watts == approx(10, rel=0.1)
    assert tariff.joules_per_cpu_second == approx(15, rel=0.03)


def test_a_neighbour_is_not_billed_and_the_counters_add_up_to_the_meter(machine):
    accountant = started(machine)
    machine.run(5, accountant.tick)
    before, read_before = accountant.settled_joules(), machine.powercap.joules
    machine.run(20, accountant.tick, own_cores=0.5, other_cores=2)
    after = accountant.settled_joules()
    spent = {use: after["rapl", use] - before["rapl", use] for _, use in after}
    assert spent == approx({"requests": 150, "idle": 200, "other": 600}, rel=0.01)
    assert sum(spent.values()) == approx(machine.powercap.joules - read_before, abs=0.1)

    registry = CollectorRegistry()
    registry.register(accountant.collector)
    labels = {"service": "gateway", "source": "rapl", "use": "requests"}
    exported = registry.get_sample_value("labwatt_energy_joules_total", labels)
    assert exported == after["rapl", "requests"]
    assert registry.get_sample_value("labwatt_energy_measured", {"service": "gateway"}) == 1


def test_the_status_reaches_the_present_and_never_falls(machine):
    accountant = started(machine)
    machine.run(5, accountant.tick)
    before = accountant.status()
    machine.step(own_cores=1, seconds=0.4)
    midway = accountant.status()
    assert midway.request_joules - before.request_joules == approx(6, rel=0.02)
    assert midway.idle_joules - before.idle_joules == approx(4, rel=0.02)

    machine.powercap.joules -= 4  # the window turns out cheaper than the last price said
    machine.step(seconds=0.6)
    accountant.tick()
    assert accountant.tariff.joules_per_cpu_second < 14
    assert accountant.status().request_joules >= midway.request_joules


def test_receipts_are_estimates_while_the_meter_is_away(machine, tmp_path):
    accountant = started(machine)
    machine.run(5, accountant.tick, own_cores=0.5)
    before = accountant.status()
    for _ in range(10):
        machine.step(own_cores=1)
        shutil.move(machine.powercap.root, tmp_path / "away")
        accountant.tick()
        shutil.move(tmp_path / "away", machine.powercap.root)
    during = accountant.status()
    assert accountant.charge(0.001, 0).source == during.source == "estimate"
    assert during.meter_problem
    assert during.request_joules - before.request_joules == approx(5 * 2.76)

    machine.run(2, accountant.tick, own_cores=1)
    assert accountant.charge(0.001, 0).source == "rapl"
    assert (accountant.status().meter_problem, machine.calibrations) == ("", 1)


def test_given_idle_watts_serve_a_machine_whose_load_never_changes(machine):
    machine.keep_a_core_busy = lambda _: None
    learning, told = started(machine), started(machine, idle_watts=10)
    machine.run(5, learning.tick, told.tick, other_cores=2)
    assert "--idle-watts" in learning.status().meter_problem
    assert (told.tariff.source, told.tariff.joules_per_cpu_second) == ("rapl", 15)


@pytest.mark.parametrize(("watts_per_core", "idle_watts"), [(0, None), (15, 50)])
def test_a_meter_that_shows_no_work_never_prices_it_at_zero(tmp_path, watts_per_core, idle_watts):
    machine = Machine(tmp_path, watts_per_core=watts_per_core)
    accountant = started(machine, idle_watts=idle_watts)
    machine.run(5, accountant.tick, own_cores=1)
    assert accountant.charge(1, 0).joules == approx(2.76, rel=0.01)
    assert "no more than the idle" in accountant.status().meter_problem


def test_without_the_machines_cpu_times_a_neighbour_would_be_billed(machine, tmp_path):
    machine.proc_stat = tmp_path / "absent"
    accountant = started(machine, idle_watts=10)
    machine.run(3, accountant.tick, own_cores=0.5, other_cores=2)
    assert accountant.status().source == "estimate"
    assert "--proc-stat" in accountant.status().meter_problem


def test_device_time_shares_what_the_meter_read(machine):
    accountant = started(machine, idle_watts=10)
    machine.run(3, accountant.tick)
    for _ in range(8):
        machine.powercap.joules += 5
        machine.step(own_cores=0.4)
        charge = accountant.charge(0.2, 0, device_seconds=0.3)
        accountant.tick()
    assert charge.joules == approx(0.2 * 15 + 5, rel=0.02)
    assert charge.model_joules == approx(0.6 * charge.joules, rel=0.02)


def test_receipts_add_up_to_the_cpu_time_as_the_load_changes(machine):
    accountant = started(machine, meter="none")
    for apart, unclaimed in [(1e-3, 600e-6), (2e-4, 80e-6), (0.02, 900e-6)]:
        before = machine.own_cpu_seconds
        charges = serve(machine, accountant, round(5 / apart), apart=apart, unclaimed=unclaimed)
        charged = sum(charge.cpu_seconds for charge in charges)
        assert charged == approx(machine.own_cpu_seconds - before, rel=0.15)
        assert charges[-1].cpu_seconds == approx(100e-6 + unclaimed, rel=0.01)


@pytest.mark.parametrize(("rare_overhead", "calls"), [(3e-3, 15_000), (3e-3, 5000), (5e-4, 1500)])
def test_a_burst_is_not_charged_the_overhead_of_the_rare_calls_before_it(
    machine, rare_overhead, calls
):
    accountant = started(machine, meter="none")
    serve(machine, accountant, 20, apart=0.5, unclaimed=rare_overhead)
    before = machine.own_cpu_seconds
    charges = serve(machine, accountant, calls, apart=2e-4, claimed=60e-6, unclaimed=80e-6)
    charged = sum(charge.cpu_seconds for charge in charges)
    assert charged == approx(machine.own_cpu_seconds - before, rel=0.05)


def test_receipts_add_up_when_the_size_of_groups_swings(machine):
    accountant = started(machine)
    spent = charged = 0
    for period in range(100):
        calls = 32 if period % 2 else 4
        for _ in range(100):
            # A group's overhead is the same whatever its size, as is a hop to a backend.
            machine.work(1e-3, 100e-6 + 400e-6)
            spent += 500e-6
            charged += sum(c.cpu_seconds for c in accountant.charge_each([1] * calls, 100e-6, 0))
    assert charged == approx(spent, rel=0.05)


def test_a_group_divides_its_work_and_its_backends_charge_by_specimens(machine):
    remote = Charge(joules=8, model_joules=4, cpu_seconds=2, source="estimate")
    accountant = started(machine)
    overhead = accountant.charge(0, 0).cpu_seconds
    charges = accountant.charge_each([1, 2, 1], 0.4, 1.6, remote=remote)
    assert [charge.cpu_seconds - overhead for charge in charges] == approx([1, 2, 1])
    price = accountant.tariff.joules_per_cpu_second
    share = 0.4 * price + 1
    assert [charge.model_joules for charge in charges] == approx([share, 2 * share, share])


def test_the_first_request_does_not_pay_for_the_start(machine):
    accountant = started(machine, meter="none")
    machine.work(3, 3)
    assert all(c.cpu_seconds < 501e-6 for c in serve(machine, accountant, 200, apart=1e-3))


def test_sparse_requests_do_not_pay_for_the_time_between(machine):
    accountant = started(machine, meter="none")
    for _ in range(20):
        machine.run(5, accountant.tick, own_cores=0.002)
        [charge] = serve(machine, accountant, 1, apart=1e-3, unclaimed=800e-6)
        accountant.tick()
    assert charge.cpu_seconds == approx(900e-6, rel=0.02)


def test_requests_do_not_pay_for_a_model_that_loads_beside_them(machine):
    accountant = started(machine, meter="none")
    serve(machine, accountant, 2000, apart=1e-3)
    with accountant.unbilled():
        charges = serve(machine, accountant, 1000, apart=1e-3, unclaimed=1400e-6)
    charges += serve(machine, accountant, 500, apart=1e-3)
    assert max(charge.cpu_seconds for charge in charges) == approx(500e-6, rel=0.01)
