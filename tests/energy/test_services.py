"""Real servers and a real `labwatt meter`, on simulated hardware."""

import itertools
import shutil
from urllib.parse import urlsplit

from labwatt.energy.accountant import Accountant
from labwatt.energy.settings import EnergySettings
from labwatt_client import predict_request, specimen
from loadtest.benchmarks.powercap import Powercap
from tests.support.bundles import TASK, VALUES, add_version
from tests.support.certificates import Authority
from tests.support.servers import eventually, labwatt, running, serving
from tests.support.usb_meter import UsbMeter, tc66c_frame

REQUEST = predict_request(TASK, [specimen("a", VALUES)])


def test_split_services_share_a_usb_meter_that_comes_and_goes(tmp_path):
    add_version(tmp_path / "models")
    proc_stat, readings = tmp_path / "stat", itertools.count()

    def frame():
        proc_stat.write_text(f"cpu {200 * next(readings)} 0 0 0 0 0 0\n")
        return tc66c_frame(6)

    def source():
        receipt = client.predict(REQUEST).receipt
        assert receipt.joules > 0
        return receipt.energy_source

    with UsbMeter(tmp_path / "port", b"getva", frame) as usb:
        options = f"--meter=tc66c:{usb.port}", "--idle-watts=2", f"--proc-stat={proc_stat}"
        with serving(tmp_path / "models", "--split", *options) as server, server.client() as client:
            eventually(lambda: source() == "usb")
            # The gateway's one port shows the meter's process, and what that has read.
            assert server.metric("labwatt_meter_up") == 1
            assert server.metric("labwatt_meter_joules_total") > 0
            assert server.metric("labwatt_process_memory_bytes", process="meter") > 0
            usb.unplug()
            eventually(lambda: "plugged in" in client.status().energy[0].meter_problem)
            assert source() == "estimate"
            assert "plugged in" in labwatt("status", "--server", server.address).stdout
            usb.plug_in()
            eventually(lambda: source() == "usb")


def test_a_service_reaches_the_meter_by_mutual_tls(tmp_path):
    authority, folder = Authority(tmp_path), tmp_path / "tls"
    cert, key = authority.issue("node")
    folder.mkdir()
    for path, name in [(authority.path, "ca.crt"), (cert, "tls.crt"), (key, "tls.key")]:
        shutil.copy(path, folder / name)
    tls = f"--tls-cert={cert}", f"--tls-key={key}", f"--client-ca={authority.path}"

    powercap = Powercap(tmp_path, idle_watts=0)

    def is_measured():
        powercap.advance(0, busy_cpu_seconds=0.2)
        return known.status().source == "rapl"

    command = "meter", "--metrics-port=0", "--idle-watts=0", *powercap.options, *tls
    with running(*command, until="Metrics on") as meter:
        address = urlsplit(meter.metrics_url).netloc
        with (
            Accountant(EnergySettings(meter_address=address, meter_tls=folder), "trees") as known,
            Accountant(EnergySettings(meter_address=address), "trees") as stranger,
        ):
            eventually(is_measured)
            eventually(lambda: "--meter-tls" in stranger.status().meter_problem)
        assert meter.stop() == 0
