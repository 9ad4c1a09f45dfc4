import time

import pytest
from pytest import approx

from labwatt.energy.pricing import price_work
from labwatt.energy.settings import EnergySettings
from tests.support.machine import Machine


def test_without_a_meter_nothing_is_run(tmp_path):
    settings = EnergySettings(powercap_root=tmp_path, joules_per_cpu_second=2)
    prices = price_work(settings, [pytest.fail, pytest.fail])
    assert (prices.source, prices.joules_per_cpu_second) == ("estimate", [2, 2])
    assert "no RAPL" in prices.problem


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path)
    monkeypatch.setattr(time, "sleep", lambda seconds: machine.step(seconds=seconds))
    return machine


def work_drawing(watts, machine):
    def work():
        machine.powercap.watts_per_core = watts
        machine.step(own_cores=1, seconds=0.25)

    return work


def test_each_piece_of_work_gets_its_own_price(machine):
    works = [work_drawing(20, machine), work_drawing(12, machine)]
    prices = price_work(machine.settings(), works, machine)
    assert (prices.source, prices.joules_per_cpu_second) == ("rapl", approx([20, 12], rel=0.02))


def test_a_meter_that_fails_midway_leaves_every_price_an_estimate(machine):
    def stall():
        machine.work(0.25, 0.25)

    prices = price_work(machine.settings(), [work_drawing(20, machine), stall], machine)
    assert (prices.source, prices.joules_per_cpu_second) == ("estimate", [2.76, 2.76])
