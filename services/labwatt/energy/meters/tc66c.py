"""The Ruideng TC66 and TC66C, over USB."""

import struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from labwatt.energy.meters.serial_meter import SerialMeter, UsbFrame

# Every meter has this same key, so it is no secret.
CIPHER = Cipher(
    algorithms.AES(
        bytes.fromhex("5821fa5601b2f02687ff1204622a4fb086f40260816f9a0ba7f106619ab87288")
    ),
    modes.ECB(),
)
_AES_BYTES = 16
_BLOCK = struct.Struct("<48x3II")


class Tc66c(SerialMeter):
    """The driver of a meter whose replies are three blocks, encrypted with AES."""

    baud = 115200
    request = b"getva"

    def decode(self, received: bytes) -> UsbFrame | None:
        """Decodes only the first of a reply's three blocks, since Linux can hold back the last."""
        for shift in range(_AES_BYTES):
            plain = CIPHER.decryptor().update(received[shift:])
            start = len(plain)
            while (start := plain.rfind(b"pac1", 0, start)) >= 0:
                block = plain[start : start + _BLOCK.size]
                if len(block) == _BLOCK.size:
                    volts, amperes, watts, checksum = _BLOCK.unpack(block)
                    if checksum == crc16_modbus(block[:-4]):
                        return UsbFrame(volts / 1e4, amperes / 1e5, watts / 1e4)
        return None


def crc16_modbus(data: bytes) -> int:
    """Returns the checksum with which the meter ends each block."""
    crc = 0xFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ 0xA001 if crc & 1 else crc >> 1
    return crc
