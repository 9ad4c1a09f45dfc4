"""`labwatt meter`'s metrics, as Prometheus and an unprivileged service see them."""

import re
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from prometheus_client import CollectorRegistry
from pytest import approx

from labwatt.energy.accountant import Accountant
from labwatt.energy.exporter import Exporter
from labwatt.energy.settings import EnergySettings
from labwatt.service.listen import ListenSettings
from labwatt.service.metrics import metrics_endpoint
from tests.support.machine import Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def meter(machine, capsys):
    @contextmanager
    def serving(port=0):
        exporter = Exporter(machine.settings(), machine)
        exporter.tick()
        with metrics_endpoint(ListenSettings(metrics_port=port), [exporter]):
            yield exporter, re.search(r"//(\S+)/metrics", capsys.readouterr().out)[1]

    return serving


def service_of(address, machine):
    return Accountant(EnergySettings(meter_address=address), "trees", machine)


def samples(exporter, name):
    registry = CollectorRegistry()
    registry.register(exporter)
    return [s for family in registry.collect() for s in family.samples if s.name == name]


def test_the_counted_zones_add_up_and_show_nothing_fine(machine):
    exporter = Exporter(machine.settings(), machine)
    exporter.tick()
    machine.run(30, exporter.tick, other_cores=0.777)
    zones = samples(exporter, "labwatt_meter_joules_total")
    counted = sum(zone.value for zone in zones if zone.labels["counted"] == "true")
    assert (len(zones), counted) == (4, approx(machine.powercap.joules, abs=0.1))
    assert all(zone.value == round(zone.value, 1) for zone in zones)

    machine.run(0.5, exporter.tick, other_cores=2)
    assert samples(exporter, "labwatt_meter_joules_total") == zones


def test_a_lost_meter_has_no_watts_and_keeps_its_joules(machine):
    exporter = Exporter(machine.settings(), machine)
    machine.run(3, exporter.tick)
    joules = samples(exporter, "labwatt_meter_joules_total")
    shutil.rmtree(machine.powercap.root)
    for _ in range(3):
        exporter.tick()
    assert samples(exporter, "labwatt_meter_up")[0].value == 0
    assert samples(exporter, "labwatt_meter_watts") == []
    assert samples(exporter, "labwatt_meter_joules_total") == joules


def test_a_service_charges_by_the_meter_process(machine, meter):
    with meter() as (exporter, address):
        service = service_of(address, machine)
        machine.run(6, exporter.tick, service.tick)
        machine.run(6, exporter.tick, service.tick, own_cores=0.5, other_cores=1)
        before = service.status()
        machine.run(12, exporter.tick, service.tick, own_cores=0.5, other_cores=1)
        after = service.status()
    assert service.charge(0, 1).model_joules == approx(15, rel=0.01)
    assert (after.source, after.meter_problem) == ("rapl", "")
    assert after.request_joules - before.request_joules == approx(90, rel=0.01)
    assert after.idle_joules - before.idle_joules == approx(120, rel=0.01)
    assert after.other_joules - before.other_joules == approx(180, rel=0.01)


def test_a_service_estimates_while_the_meter_process_stalls_stops_and_starts_again(machine, meter):
    with ExitStack() as running:
        exporter, address = running.enter_context(meter())
        service = service_of(address, machine)
        machine.run(30, exporter.tick, service.tick, own_cores=0.5)
        machine.run(13, service.tick)
        assert "stalled" in service.status().meter_problem

        running.close()
        machine.run(2, service.tick)
        before = service.status()
        assert (before.source, address in before.meter_problem) == ("estimate", True)

        exporter, _ = running.enter_context(meter(int(address.rpartition(":")[2])))
        machine.run(6, exporter.tick, service.tick)
        after = service.status()
    assert after.source == "rapl"
    assert 0 < after.idle_joules - before.idle_joules <= 60


def test_the_meters_own_problem_reaches_the_service(machine, meter):
    shutil.rmtree(machine.powercap.root)
    with meter() as (_, address):
        service = service_of(address, machine)
        service.tick()
    assert "has no RAPL package" in service.status().meter_problem


def test_another_machines_meter_is_not_used(machine, meter, tmp_path):
    elsewhere = Machine(tmp_path / "elsewhere")
    elsewhere.node = "another"
    with meter() as (exporter, address):
        machine.run(3, exporter.tick)
        service = service_of(address, elsewhere)
        service.tick()
    assert service.status().source == "estimate"
    assert "another machine" in service.status().meter_problem
