import pytest
from pydantic import ValidationError

from labwatt.energy.settings import EnergySettings


@pytest.mark.parametrize(
    "options",
    [
        {"meter": ""},
        {"meter": "tc66c"},
        {"meter": "/dev/ttyACM0"},
        {"meter": "rapl:0"},
        {"meter": "none,rapl"},
        {"meter": "rapl,rapl"},
        {"meter_address": "9470"},
        {"meter_address": "http://node:9470"},
        {"meter_address": "node:9470", "meter": "tc66c:/dev/ttyACM0"},
    ],
)
def test_an_unclear_meter_is_refused(options):
    with pytest.raises(ValidationError):
        EnergySettings(**options)


def test_processes_share_a_serial_meter_through_one_meter_process():
    settings = EnergySettings(meter="TC66C:/dev/serial/by-path/pci-0:1, rapl", idle_watts=2)
    assert settings.meters == [("tc66c", "/dev/serial/by-path/pci-0:1"), ("rapl", "")]
    assert settings.needs_meter_process
    child = EnergySettings(**settings.through("127.0.0.1:9470").model_dump())
    assert (child.needs_meter_process, child.idle_watts) == (False, 2)
