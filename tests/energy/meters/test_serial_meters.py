import json
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labwatt.energy.meters import serial_meter
from labwatt.energy.meters.meter import MeterError
from labwatt.energy.meters.serial_meter import UsbFrame
from labwatt.energy.meters.tc66c import Tc66c
from labwatt.energy.meters.um import Um
from tests.support.servers import eventually
from tests.support.usb_meter import UsbMeter, tc66c_frame, um_frame


def um24c_frame(watts):
    return um_frame(0x0963, 500, round(watts / 5 * 1000), round(watts * 1000))


DRIVERS = pytest.mark.parametrize(("driver", "frame"), [(Tc66c, tc66c_frame), (Um, um24c_frame)])


@pytest.fixture(autouse=True)
def patient_driver(monkeypatch):
    """A busy machine can make any answer late, so the driver waits as long as it takes."""
    monkeypatch.setattr(serial_meter, "_ANSWER_SECONDS", 60)
    monkeypatch.setattr(serial_meter, "_WRITE_SECONDS", 60)


def watts_read(meter):
    return meter.read()["usb"].watts


@pytest.mark.parametrize(
    ("driver", "request_bytes", "name"),
    [(Tc66c, b"getva", "tc66c_encrypted.hex"), (Um, b"\xf0", "um34c.hex")],
)
def test_real_frames_decode_through_a_port(shared_data, tmp_path, driver, request_bytes, name):
    real = bytes.fromhex((shared_data / "meters" / name).read_text())
    stated = json.loads((shared_data / "meters/expected.json").read_text())[name]["values"]
    with UsbMeter(tmp_path / "port", request_bytes, lambda: real) as usb:
        meter = driver("meter", str(usb.port))
        assert meter.decode(real) == UsbFrame(stated["volts"], stated["amps"], stated["watts"])
        assert watts_read(meter) == stated["watts"]
        meter.close()

    for position in range(len(real)):
        for bit in range(8):
            damaged = bytearray(real)
            damaged[position] ^= 1 << bit
            frame = meter.decode(bytes(damaged))
            assert frame is None or frame.watts == pytest.approx(stated["watts"], abs=0.02)


def test_the_um25c_has_finer_steps():
    meter = Um("um25c", "unused")
    assert meter.decode(um_frame(0x09C9, 5000, 4000, 2000)) == UsbFrame(5, 0.4, 2)
    assert meter.decode(um_frame(0x0963, 500, 400, 2000)) == UsbFrame(5, 0.4, 2)
    assert meter.decode(um_frame(0x0963, 5000, 4000, 2000)) is None


@DRIVERS
@given(before=st.binary(max_size=200), after=st.binary(max_size=100))
def test_the_newest_frame_is_found_among_noise(driver, frame, before, after):
    meter = driver("meter", "unused")
    assert meter.decode(before + after) is None
    assert meter.decode(before + frame(1) + frame(2.5) + after).watts == 2.5


def test_a_tc66c_reply_whose_last_block_sticks_in_the_driver():
    meter, frame = Tc66c("tc66c", "unused"), tc66c_frame(3)
    assert meter.decode(frame[:128]).watts == 3
    assert meter.decode(tc66c_frame(9)[128:] + frame[:128]).watts == 3


@DRIVERS
def test_short_late_and_corrupt_frames_give_no_reading_and_do_no_harm(
    tmp_path, monkeypatch, driver, frame
):
    wrong, given_up = frame(90), threading.Event()
    with UsbMeter(tmp_path / "port", driver.request, lambda: frame(2)) as usb:
        meter = driver("meter", str(usb.port))
        assert watts_read(meter) == 2
        for reply, complaint in [
            ([wrong[:40]], "cannot be read|does not answer"),
            ([wrong[:7] + b"\x55" + wrong[8:]], "cannot be read|does not answer"),
            ([lambda: given_up.wait(60), frame(2)], "does not answer"),
        ]:
            given_up.clear()
            usb.script.append(reply)
            with monkeypatch.context() as impatient, pytest.raises(MeterError, match=complaint):
                impatient.setattr(serial_meter, "_ANSWER_SECONDS", 0.05)
                meter.read()
            given_up.set()
            eventually(lambda: not usb.script)
            assert watts_read(meter) == 2
        meter.close()


@DRIVERS
def test_a_frame_may_come_in_pieces(tmp_path, driver, frame):
    with UsbMeter(tmp_path / "port", driver.request, lambda: b"") as usb:
        usb.script.append([frame(4)[:30], lambda: time.sleep(0.15), frame(4)[30:]])
        meter = driver("meter", str(usb.port))
        assert watts_read(meter) == 4
        meter.close()


def test_a_meter_is_found_again_after_it_was_unplugged(tmp_path):
    with UsbMeter(tmp_path / "port", b"getva", lambda: tc66c_frame(2)) as usb:
        meter = Tc66c("tc66c", str(usb.port))
        assert watts_read(meter) == 2
        with pytest.raises(MeterError, match="no other process holds it"):
            Tc66c("tc66c", str(usb.port)).read()
        usb.unplug()
        for _ in range(2):
            with pytest.raises(MeterError, match="plugged in"):
                meter.read()
        usb.plug_in()
        assert watts_read(meter) == 2
        meter.close()
