"""What a power budget counts beyond the CPU time of the server's own processes."""

import pytest

from labwatt.backends.backend import JobResult
from labwatt.backends.runtime import Output
from labwatt.energy.accountant import Accountant
from labwatt.energy.charge import Charge
from labwatt.energy.settings import EnergySettings
from labwatt.gateway.power.spending import Spending
from labwatt.service.lifecycle import SUPERVISED


@pytest.mark.parametrize(("supervised", "joules"), [("", 40), ("1", 2 * 3)])
def test_a_backends_job_is_counted_once(monkeypatch, supervised, joules):
    """Under --split the backend's CPU time is read from its process, but its NPU's is not."""
    monkeypatch.setenv(SUPERVISED, supervised)
    settings = EnergySettings(meter="none", joules_per_cpu_second=2)
    spending = Spending(Accountant(settings, "gateway"), window_seconds=60)
    spending.advance(100, now=0)
    spending.note(JobResult(Output({}), 0, Charge(40, 30, 5, "rapl"), 4, remote_device_seconds=3))
    assert spending.advance(101, now=1) == pytest.approx(2 + joules)
