"""What the USB meters share: send a request to a serial port, and find a frame in the reply."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

import serial

from labwatt.energy.meters.meter import MeterError, Power, ZoneReadings

_ANSWER_SECONDS = 1.0
_WRITE_SECONDS = 0.5
_KEPT_BYTES = 1024


@dataclass(frozen=True)
class UsbFrame:
    """The readings in one reply of a USB meter."""

    volts: float
    amperes: float
    watts: float


class SerialMeter(ABC):
    """A USB meter. It is read in watts, because its own energy counter moves in steps of 3.6 J."""

    source = "usb"
    window_seconds = 2.0

    baud: int
    request: bytes

    def __init__(self, kind: str, port: str) -> None:
        self.device = f"{kind}:{port}"
        self._path = port
        self._port: serial.Serial | None = None

    @abstractmethod
    def decode(self, received: bytes) -> UsbFrame | None:
        """Returns the last valid frame in these bytes, wherever it starts, or None."""

    def read(self) -> ZoneReadings:
        """Asks the meter for its power, and raises `MeterError` if no valid frame comes in time."""
        try:
            if self._port is None:
                self._port = serial.Serial(
                    self._path, self.baud, timeout=0.1, write_timeout=_WRITE_SECONDS, exclusive=True
                )
            return {"usb": Power(self._ask(self._port).watts)}
        except OSError as error:
            self.close()
            raise MeterError(
                f"{self.device} cannot be used ({error.strerror or error}): check that it is "
                "plugged in, that this user may open it, and that no other process holds it."
            ) from None

    def close(self) -> None:
        """Closes the port. The next read opens it again."""
        port, self._port = self._port, None
        if port is not None:
            port.close()

    def _ask(self, port: serial.Serial) -> UsbFrame:
        port.read(port.in_waiting)  # This discards a late answer to an earlier request.
        port.write(self.request)
        deadline = time.monotonic() + _ANSWER_SECONDS
        received = b""
        while time.monotonic() < deadline:
            # Each read waits for the port's timeout, so a frame usually comes in one piece.
            received = (received + port.read(_KEPT_BYTES))[-_KEPT_BYTES:]
            if frame := self.decode(received):
                return frame
        what = "sends frames that cannot be read" if received else "does not answer"
        raise MeterError(f"{self.device} {what}: check the cable, the port and the meter's model.")
