"""Recognises a field that was seen before, even if its file was saved again or resized.

A signature is 256 bits, from which the image cannot be drawn. Each says which diagonal of one
patch is the brighter, which depends on where the cells lie and hardly on the lamp or the optics.
"""

import base64
from collections.abc import Sequence

import numpy as np
from PIL import Image

from labwatt.core.arrays import Flags

_PATCHES_ACROSS = 16
_SIGNATURE_BYTES = _PATCHES_ACROSS**2 // 8
# Two different fields differ in about half of the bits, and two copies of one in a few.
_MOST_BITS_DIFFERENT = 32
# More are sampled, because every description of a task carries its signatures.
_MOST_STORED = 10_000


def signature_of(rgb: Image.Image) -> bytes:
    """Returns the signature of an upright image of any size."""
    side = 2 * _PATCHES_ACROSS
    grey = np.asarray(rgb.convert("F").resize((side, side), Image.Resampling.BILINEAR))
    falling, rising = grey[::2, ::2] + grey[1::2, 1::2], grey[::2, 1::2] + grey[1::2, ::2]
    return np.packbits(falling > rising).tobytes()


def pack_signatures(signatures: Sequence[bytes]) -> str:
    """Returns the signatures as one text in base 64, for a bundle to store."""
    distinct = sorted(set(signatures))
    return base64.b64encode(b"".join(distinct[:: len(distinct) // _MOST_STORED + 1])).decode()


def unpack_signatures(packed: str) -> list[bytes]:
    """Returns the signatures that `pack_signatures` stored."""
    signatures: list[bytes] = np.frombuffer(
        base64.b64decode(packed), f"V{_SIGNATURE_BYTES}"
    ).tolist()
    return signatures


def are_among(signatures: Sequence[bytes], packed: str) -> Flags:
    """Says for each signature whether its field is one of those that `pack_signatures` stored."""
    stored = np.frombuffer(base64.b64decode(packed), np.uint8).reshape(-1, _SIGNATURE_BYTES)
    found = []
    for signature in signatures:
        different = np.unpackbits(stored ^ np.frombuffer(signature, np.uint8), axis=1).sum(axis=1)
        found.append((different <= _MOST_BITS_DIFFERENT).any())
    return np.array(found, bool)
