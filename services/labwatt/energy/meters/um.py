"""The Ruideng UM24C, UM25C and UM34C, over Bluetooth serial."""

import math
import struct
from functools import reduce
from operator import xor

from labwatt.energy.meters.serial_meter import SerialMeter, UsbFrame

_FRAME_BYTES = 130
_UM24C, _UM25C, _UM34C = 0x0963, 0x09C9, 0x0D4C
# Steps per volt and per ampere.
_SCALES = {_UM24C: (100, 1000), _UM25C: (1000, 10000), _UM34C: (100, 1000)}
_UM34C_CHECKED_BYTES = (
    *(1, 3, 7, 9, 15, 17, 19, 23, 31, 39, 41, 45, 49, 53, 55, 57),
    *(59, 63, 67, 69, 73, 79, 83, 89, 97, 99, 109, 111, 113, 119, 121, 127),
)


class Um(SerialMeter):
    """The driver of all three models. Each frame says which model sent it."""

    baud = 9600
    request = b"\xf0"

    def decode(self, received: bytes) -> UsbFrame | None:
        for start in range(len(received) - _FRAME_BYTES, -1, -1):
            if frame := _decode(received[start : start + _FRAME_BYTES]):
                return frame
        return None


def _decode(data: bytes) -> UsbFrame | None:
    model, volts, amperes, milliwatts = struct.unpack_from(">HHHI", data)
    if model not in _SCALES:
        return None
    if model == _UM34C:
        ends_well = data[-1] == reduce(xor, (data[index] for index in _UM34C_CHECKED_BYTES))
    else:
        ends_well = data.endswith(b"\xff\xf1")
    per_volt, per_ampere = _SCALES[model]
    frame = UsbFrame(volts / per_volt, amperes / per_ampere, milliwatts / 1000)
    # No model has a checksum that covers the watts, so they are checked against volts and amperes.
    agrees = math.isclose(frame.watts, frame.volts * frame.amperes, rel_tol=0.02, abs_tol=0.02)
    return frame if ends_well and agrees else None
