import shutil

import pytest
from pytest import approx

from labwatt.energy.meters.hwmon import Hwmon
from labwatt.energy.meters.rapl import Rapl
from labwatt.energy.tally import Tally
from tests.support.machine import Machine


def started(machine, meter=None):
    tally = Tally(meter or Rapl(machine.powercap.root), machine)
    tally.sample()
    return tally


def total(tally):
    return sum(zone.joules for zone in tally.zones.values() if zone.counted)


def test_every_wrap_is_counted(tmp_path):
    machine = Machine(tmp_path, range_joules=60)
    tally = started(machine)
    for cores in (0, 1, 3, 0.5):
        machine.run(10, tally.sample, other_cores=cores)
    assert total(tally) == approx(machine.powercap.joules)
    assert tally.zones["psys"].joules == approx(1.4 * machine.powercap.joules)
    assert tally.outages == 0


@pytest.mark.parametrize("joules_short_of_the_range", [200_000, 400])
def test_a_reset_is_no_wrap_and_no_spike(tmp_path, joules_short_of_the_range):
    machine = Machine(tmp_path, range_joules=262_143)
    machine.powercap.joules = (262_143 - joules_short_of_the_range) / 0.9
    machine.powercap.advance(0, 0)
    tally = started(machine)
    machine.run(4, tally.sample)

    machine.powercap.joules = 0
    machine.run(0.5, tally.sample)
    assert "jumped" in tally.problem
    assert total(tally) == approx(40)

    machine.run(2, tally.sample)
    assert (tally.problem, tally.outages, total(tally)) == ("", 1, approx(60))


def test_a_pause_long_enough_to_hide_a_wrap_is_left_out(tmp_path):
    machine = Machine(tmp_path)
    tally = started(machine)
    machine.run(2, tally.sample)
    machine.step(seconds=25)
    assert tally.sample() is None
    assert "jumped" in tally.problem


def test_one_bad_read_loses_nothing(tmp_path):
    machine = Machine(tmp_path)
    tally = started(machine)
    machine.run(1, tally.sample)
    machine.step()
    (machine.powercap.root / "intel-rapl:0/energy_uj").write_text("")
    tally.sample()
    machine.run(1.5, tally.sample)
    assert (tally.outages, total(tally)) == (0, approx(30))


def test_counters_hold_through_an_outage_and_resume_without_a_spike(tmp_path):
    machine = Machine(tmp_path)
    tally = started(machine)
    machine.run(2, tally.sample)
    root = machine.powercap.root
    for _ in range(20):
        machine.step()
        shutil.move(root, tmp_path / "away")
        assert tally.sample() is None
        shutil.move(tmp_path / "away", root)
    assert tally.problem
    assert total(tally) == approx(20)

    machine.run(1.5, tally.sample)
    assert (tally.problem, tally.outages, total(tally)) == ("", 1, approx(30))


def test_a_counter_that_stands_still_is_not_zero_joules(tmp_path):
    machine = Machine(tmp_path, idle_watts=0)
    tally = started(machine)
    machine.run(3, tally.sample)
    assert "reads no power" in tally.problem
    assert not tally.zones


def test_watts_are_integrated(tmp_path):
    machine = Machine(tmp_path)
    sensor = tmp_path / "hwmon/hwmon0"
    sensor.mkdir(parents=True)
    (sensor / "name").write_text("ina226\n")
    (sensor / "power1_input").write_text("2000000\n")
    tally = started(machine, Hwmon(sensor.parent, "ina226"))
    for watts in (3, 4, 5, 6):
        (sensor / "power1_input").write_text(f"{watts}000000\n")
        machine.run(0.5, tally.sample)
    assert (total(tally), tally.zones["power1"].watts) == (approx(8), approx(4))
