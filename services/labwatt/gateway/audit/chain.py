"""The hash chain that makes a file of the audit log tamper-evident.

Each line ends with two keys. `chain` is the SHA-256 of the previous line's `chain` followed by all
of this line up to those keys, so an edited or removed line breaks the chain. `seal` is a keyed
digest of `chain`, so nobody who lacks the audit key can write the chain afresh.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from labwatt.gateway.audit.digest import DigestKey

# What the first line of a file is chained to.
START = b""

_ENDING = b',"chain":"%b","seal":"%b"}'
_ENDING_PATTERN = re.compile(_ENDING % (b"([0-9a-f]{64})", b"([0-9a-f]{32})"))
_ENDING_BYTES = len(_ENDING % (b"0" * 64, b"0" * 32))


class Link(NamedTuple):
    """One line of a chained file, taken apart."""

    body: bytes
    chain: bytes
    seal: bytes

    @classmethod
    def of(cls, line: bytes) -> "Link | None":
        """Takes a line apart. Returns None if it does not end as a chained line does."""
        line = line.removesuffix(b"\n")
        ending = _ENDING_PATTERN.fullmatch(line[-_ENDING_BYTES:])
        return cls(line[:-_ENDING_BYTES], ending[1], ending[2]) if ending else None

    def follows(self, previous: bytes) -> bool:
        """Says whether this line is unchanged, and was written straight after `previous`."""
        return _chain(previous, self.body) == self.chain


def chained_lines(entries: Iterable[bytes], previous: bytes, key: DigestKey) -> tuple[bytes, bytes]:
    """Returns the lines to write for JSON objects, and the digest that the next line follows."""
    parts: list[bytes] = []
    for entry in entries:
        body = entry[:-1]  # The closing brace comes back with the ending.
        previous = _chain(previous, body)
        parts += body, _ENDING % (previous, key.seal(previous)), b"\n"
    return b"".join(parts), previous


def _chain(previous: bytes, body: bytes) -> bytes:
    return hashlib.sha256(previous + body).hexdigest().encode()
