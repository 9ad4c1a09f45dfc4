from pathlib import Path

import pytest

from labwatt.energy.meters.hwmon import Hwmon
from labwatt.energy.meters.meter import Energy, MeterError, Power
from labwatt.energy.meters.rapl import Rapl
from loadtest.benchmarks.powercap import Powercap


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


def ina3221(folder, **changes):
    """Rails of 12, 5 and 3 W. Channel 4 is their summed current, beside a shunt's voltage."""
    files = {"name": "ina3221", "curr4_input": 3000, "in4_input": 20_000}
    for number, millivolts in enumerate((12_000, 5000, 3000), 1):
        files |= {f"in{number}_input": millivolts, f"in{number}_enable": 1}
        files[f"curr{number}_input"] = 1000
    write(folder / "hwmon0", **files | changes)


def test_the_sum_of_an_ina3221s_currents_is_no_rail(tmp_path):
    ina3221(tmp_path)
    readings = Hwmon(tmp_path, "ina3221/curr1").read()
    assert {name: power.watts for name, power in readings.items()} == {
        "curr1": 12,
        "curr2": 5,
        "curr3": 3,
    }
    with pytest.raises(MeterError, match="measures power on curr1, curr2, curr3: name"):
        Hwmon(tmp_path, "ina3221/curr4").read()


def test_a_disabled_or_unreadable_channel_fails_only_itself(tmp_path):
    ina3221(tmp_path, in2_enable=0, curr3_input="")
    assert Hwmon(tmp_path, "ina3221/curr1").read() == {"curr1": Power(12)}
    with pytest.raises(MeterError, match="curr2 of ina3221 is disabled"):
        Hwmon(tmp_path, "ina3221/curr2").read()
    with pytest.raises(MeterError, match="cannot be read"):
        Hwmon(tmp_path, "ina3221/curr3").read()


def test_the_only_enabled_channel_needs_no_name(tmp_path):
    ina3221(tmp_path, in1_enable=0, in3_enable=0)
    assert Hwmon(tmp_path, "ina3221").read() == {"curr2": Power(5)}


def test_average_power_is_read_where_there_is_no_present_power(tmp_path):
    write(tmp_path / "hwmon0", name="amdgpu", power1_average=9_000_000, power1_input=7_000_000)
    acpi = {"power1_average": 120_000_000, "power1_average_interval": 5000}
    write(tmp_path / "hwmon1/device", name="power_meter", **acpi)
    assert Hwmon(tmp_path, "amdgpu").read() == {"power1": Power(7)}
    meter = Hwmon(tmp_path, "power_meter")
    assert meter.read() == {"power1": Power(120)}
    assert meter.window_seconds == 5


def test_a_sensor_that_averages_over_minutes_is_refused(tmp_path):
    write(
        tmp_path / "hwmon0", name="power_meter", power1_average=1, power1_average_interval=300_000
    )
    with pytest.raises(MeterError, match="takes 300 s to follow the load"):
        Hwmon(tmp_path, "power_meter").read()


def test_a_current_is_multiplied_by_its_own_rails_voltage(tmp_path):
    voltages = {"in1_label": "vin", "in1_input": 48_000, "in2_label": "vout1", "in2_input": 12_000}
    write(tmp_path / "hwmon0", name="pmbus", curr1_label="iout1", curr1_input=2000, **voltages)
    write(tmp_path / "hwmon1", name="charger", curr1_input=2000, in0_input=5000)
    assert Hwmon(tmp_path, "pmbus").read() == {"curr1": Power(24)}
    assert Hwmon(tmp_path, "charger").read() == {"curr1": Power(10)}


def test_a_named_channel_is_read_whatever_its_kind(tmp_path):
    write(tmp_path / "hwmon0", name="board", energy1_input=1, power2_input=3_000_000)
    assert Hwmon(tmp_path, "board/power2").read() == {"power2": Power(3)}
