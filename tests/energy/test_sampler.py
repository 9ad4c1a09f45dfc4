import shutil

import pytest
from pytest import approx

from labwatt.energy.meters.hwmon import Hwmon
from labwatt.energy.meters.rapl import Rapl
from labwatt.energy.sampler import MeterSampler
from tests.support.machine import Machine


def started(machine, meter=None):
    sampler = MeterSampler(meter or Rapl(machine.powercap.root), machine)
    sampler.sample()
    return sampler


def total(sampler):
    return sum(zone.joules for zone in sampler.zones.values() if zone.counted)


def test_every_wrap_is_counted(tmp_path):
    machine = Machine(tmp_path, range_joules=60)
    sampler = started(machine)
    for cores in (0, 1, 3, 0.5):
        machine.run(10, sampler.sample, other_cores=cores)
    assert total(sampler) == approx(machine.powercap.joules)
    assert sampler.zones["psys"].joules == approx(1.4 * machine.powercap.joules)
    assert sampler.outages == 0


@pytest.mark.parametrize("joules_short_of_the_range", [200_000, 400])
def test_a_reset_is_no_wrap_and_no_spike(tmp_path, joules_short_of_the_range):
    machine = Machine(tmp_path, range_joules=262_143)
    machine.powercap.joules = (262_143 - joules_short_of_the_range) / 0.9
    machine.powercap.advance(0, 0)
    sampler = started(machine)
    machine.run(4, sampler.sample)

    machine.powercap.joules = 0
    machine.run(0.5, sampler.sample)
    assert "jumped" in sampler.problem
    assert total(sampler) == approx(40)

    machine.run(2, sampler.sample)
    assert (sampler.problem, sampler.outages, total(sampler)) == ("", 1, approx(60))


def test_a_pause_long_enough_to_hide_a_wrap_is_left_out(tmp_path):
    machine = Machine(tmp_path)
    sampler = started(machine)
    machine.run(2, sampler.sample)
    machine.step(seconds=25)
    assert sampler.sample() is None
    assert "jumped" in sampler.problem


def test_one_bad_read_loses_nothing(tmp_path):
    machine = Machine(tmp_path)
    sampler = started(machine)
    machine.run(1, sampler.sample)
    machine.step()
    (machine.powercap.root / "intel-rapl:0/energy_uj").write_text("")
    sampler.sample()
    machine.run(1.5, sampler.sample)
    assert (sampler.outages, total(sampler)) == (0, approx(30))


def test_counters_hold_through_an_outage_and_resume_without_a_spike(tmp_path):
    machine = Machine(tmp_path)
    sampler = started(machine)
    machine.run(2, sampler.sample)
    root = machine.powercap.root
    for _ in range(20):
        machine.step()
        shutil.move(root, tmp_path / "away")
        assert sampler.sample() is None
        shutil.move(tmp_path / "away", root)
    assert sampler.problem
    assert total(sampler) == approx(20)

    machine.run(1.5, sampler.sample)
    assert (sampler.problem, sampler.outages, total(sampler)) == ("", 1, approx(30))


def test_a_counter_that_stands_still_is_not_zero_joules(tmp_path):
    machine = Machine(tmp_path, idle_watts=0)
    sampler = started(machine)
    machine.run(3, sampler.sample)
    assert "reads no power" in sampler.problem
    assert not sampler.zones


def test_watts_are_integrated(tmp_path):
    machine = Machine(tmp_path)
    sensor = tmp_path / "hwmon/hwmon0"
    sensor.mkdir(parents=True)
    (sensor / "name").write_text("ina226\n")
    (sensor / "power1_input").write_text("2000000\n")
    sampler = started(machine, Hwmon(sensor.parent, "ina226"))
    for watts in (3, 4, 5, 6):
        (sensor / "power1_input").write_text(f"{watts}000000\n")
        machine.run(0.5, sampler.sample)
    assert (total(sampler), sampler.zones["power1"].watts) == (approx(8), approx(4))


@pytest.mark.parametrize("jump_joules", [60, 900, 50_000])
@pytest.mark.parametrize("seconds_before", [0, 4, 4.5])
def test_a_jump_forwards_is_dropped(tmp_path, jump_joules, seconds_before):
    machine = Machine(tmp_path, range_joules=262_143)
    sampler = started(machine)
    machine.run(seconds_before, sampler.sample)
    machine.powercap.joules += jump_joules
    windows = []
    machine.run(5, lambda: windows.append(sampler.sample()))
    watts = [window.joules / window.seconds for window in windows if window]
    assert watts == approx([10] * 4)
    assert total(sampler) == approx(10 * (seconds_before + 5), abs=15)
    assert total(sampler) < 10 * (seconds_before + 5)


def test_a_jump_in_a_zone_that_is_not_counted_costs_no_window(tmp_path):
    machine = Machine(tmp_path, range_joules=262_143)
    sampler = started(machine)
    machine.run(2, sampler.sample)
    counter = machine.powercap.root / "intel-rapl:1/energy_uj"
    for _ in range(8):
        machine.step()
        counter.write_text(str(int(counter.read_text()) + 900 * 10**6))
        sampler.sample()
    assert (sampler.outages, total(sampler)) == (0, approx(60))
    assert sampler.zones["psys"].joules == approx(14 * 5.5)


def test_a_sudden_load_is_counted_in_full(tmp_path):
    machine = Machine(tmp_path, range_joules=262_143)
    sampler = started(machine)
    machine.run(2, sampler.sample)
    # A burst that CPU time explains, and then a lasting rise that it does not, as from a GPU.
    machine.run(0.5, sampler.sample, other_cores=4)
    machine.run(1.5, sampler.sample)
    machine.powercap.idle_watts = 400
    machine.run(2, sampler.sample)
    assert (sampler.outages, total(sampler)) == (0, approx(machine.powercap.joules))


@pytest.mark.parametrize("good_readings_before", [0, 5])
def test_one_wild_reading_of_power_is_dropped(tmp_path, good_readings_before):
    machine = Machine(tmp_path)
    sensor = tmp_path / "hwmon/hwmon0"
    sensor.mkdir(parents=True)
    (sensor / "name").write_text("ina226\n")
    sampler = MeterSampler(Hwmon(sensor.parent, "ina226"), machine)
    windows = []
    for watts in [5] * good_readings_before + [655] + [5] * 12:
        (sensor / "power1_input").write_text(f"{watts}000000\n")
        machine.run(0.5, lambda: windows.append(sampler.sample()))
    assert {window.joules / window.seconds for window in windows if window} == {5}


def test_a_rail_that_is_switched_off_shows_no_stale_power(tmp_path):
    machine = Machine(tmp_path)
    sensor = tmp_path / "hwmon/hwmon0"
    sensor.mkdir(parents=True)
    for name, text in {"name": "board", "power1_input": 5_000_000, "power2_input": 10**6}.items():
        (sensor / name).write_text(f"{text}\n")
    sampler = started(machine, Hwmon(sensor.parent, "board/power1"))
    machine.run(2, sampler.sample)
    (sensor / "power2_enable").write_text("0\n")
    machine.run(2, sampler.sample)
    assert (sampler.outages, total(sampler)) == (0, approx(20))
    assert (sampler.zones["power2"].joules, sampler.zones["power2"].watts) == (approx(2), None)
