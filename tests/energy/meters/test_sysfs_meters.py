from pathlib import Path

import pytest

from labwatt.energy.meters.hwmon import Hwmon
from labwatt.energy.meters.meter import Energy, MeterError, Power
from labwatt.energy.meters.rapl import Rapl
from tests.support.powercap import Powercap


def write(folder, **files):
    folder.mkdir(parents=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


def zone(folder, name, joules):
    write(folder, name=name, energy_uj=round(joules * 1e6), max_energy_range_uj=10**12)


def counted(meter):
    return {name for name, reading in meter.read().items() if reading.counted}


def test_rapl_shows_every_zone_and_counts_those_that_do_not_overlap(tmp_path):
    powercap = Powercap(tmp_path)
    powercap.advance(1, 0)
    assert Rapl(powercap.root).read() == {
        "package-0": Energy(9, 100, counted=True),
        "package-0/core": Energy(6, 100, counted=False),
        "package-0/dram": Energy(1, 100, counted=True),
        "psys": Energy(14, 100, counted=False),
    }


def test_dies_that_mirror_one_counter_count_once_but_equal_sockets_twice(tmp_path):
    zone(tmp_path / "intel-rapl:0", "package-0-die-0", 5000)
    zone(tmp_path / "intel-rapl:1", "package-0-die-1", 5000.1)
    zone(tmp_path / "intel-rapl:2", "package-1-die-0", 5000)
    zone(tmp_path / "intel-rapl:a", "package-1-die-1", 7000)
    assert counted(Rapl(tmp_path)) == {"package-0-die-0", "package-1-die-0", "package-1-die-1"}


def test_missing_masked_and_denied_counters_each_name_their_fix(tmp_path, monkeypatch):
    with pytest.raises(MeterError, match="virtual machine"):
        Rapl(tmp_path / "absent").read()

    (tmp_path / "intel-rapl:0").symlink_to(tmp_path / "masked")
    with pytest.raises(MeterError, match="containers mask it"):
        Rapl(tmp_path).read()

    def deny(path):  # file modes do not stop root, who may be running the tests
        raise PermissionError(13, "Permission denied", str(path))

    zone(tmp_path / "masked", "package-0", 1)
    monkeypatch.setattr(Path, "read_bytes", deny)
    with pytest.raises(MeterError, match=r"may not read .*labwatt meter"):
        Rapl(tmp_path).read()


def test_hwmon_prefers_a_counter_to_power_and_power_to_current(tmp_path):
    write(tmp_path / "hwmon0", name="ina226", power1_input=2_500_000, curr1_input=1, in1_input=1)
    write(tmp_path / "hwmon1", name="ina238", power1_input=1, energy1_input=7_000_000)
    assert Hwmon(tmp_path, "ina226").read() == {"power1": Power(2.5)}
    assert Hwmon(tmp_path, "hwmon1").read() == {"energy1": Energy(7)}


def test_hwmon_rails_are_never_added(tmp_path):
    rails = {"in1_input": 5000, "curr1_input": 800, "in2_input": 5000, "curr2_input": 300}
    write(tmp_path / "hwmon0", name="ina3221", **rails)
    with pytest.raises(MeterError, match="--meter hwmon:ina3221/curr1"):
        Hwmon(tmp_path, "ina3221").read()
    assert Hwmon(tmp_path, "ina3221/curr1").read() == {
        "curr1": Power(4),
        "curr2": Power(1.5, counted=False),
    }


def test_hwmon_lists_the_sensors_when_a_name_does_not_pick_one(tmp_path):
    write(tmp_path / "hwmon0", name="ina219", power1_input=1)
    write(tmp_path / "hwmon1", name="ina219", power1_input=1)
    write(tmp_path / "hwmon2", name="coretemp", temp1_input=1)
    with pytest.raises(MeterError, match=r"2 sensors .*ina219 \(hwmon0\), ina219 \(hwmon1\)"):
        Hwmon(tmp_path, "ina219").read()
    with pytest.raises(MeterError, match="measures no power"):
        Hwmon(tmp_path, "coretemp").read()
