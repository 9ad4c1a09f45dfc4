"""A USB meter behind a pseudo-terminal, and synthetic frames laid out as the meters' are."""

import os
import select
import struct
import threading
import tty
from collections import deque

from labwatt.energy.meters.tc66c import CIPHER, crc16_modbus


def tc66c_frame(watts):
    readings = struct.pack("<3I", 50_000, round(watts / 5 * 1e5), round(watts * 1e4))
    blocks = [b"pac1TC66".ljust(48, b"\0") + readings, b"pac2", b"pac3"]
    padded = (block.ljust(60, b"\0") for block in blocks)
    return CIPHER.encryptor().update(
        b"".join(b + struct.pack("<I", crc16_modbus(b)) for b in padded)
    )


def um_frame(model, volt_steps, ampere_steps, milliwatts):
    head = struct.pack(">HHHI", model, volt_steps, ampere_steps, milliwatts)
    return head.ljust(128, b"\0") + b"\xff\xf1"


class UsbMeter:
    """Answers with the next of `script`, a list of bytes and waits, or else with `frame()`."""

    def __init__(self, port, request, frame):
        self.port = port
        self.script = deque()
        self._request = request
        self._frame = frame
        self._thread = None

    def plug_in(self):
        self._ends = os.openpty()
        tty.setraw(self._ends[1])
        self.port.symlink_to(os.ttyname(self._ends[1]))
        self._unplugged = threading.Event()
        self._thread = threading.Thread(target=self._answer, args=[self._ends[0]])
        self._thread.start()

    def unplug(self):
        if self._thread:
            self._unplugged.set()
            self._thread.join()
            self._thread = None
            self.port.unlink()
            for end in self._ends:
                os.close(end)

    def __enter__(self):
        self.plug_in()
        return self

    def __exit__(self, *_):
        self.unplug()

    def _answer(self, end):
        while not self._unplugged.is_set():
            if select.select([end], [], [], 0.02)[0] and os.read(end, 64).endswith(self._request):
                for part in self.script.popleft() if self.script else [self._frame()]:
                    if isinstance(part, bytes):
                        os.write(end, part)
                    else:
                        part()
