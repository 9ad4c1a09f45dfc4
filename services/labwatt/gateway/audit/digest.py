"""Keyed digests, which confirm a specimen's inputs later without revealing them now."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from labwatt.core.errors import InputError

LEAST_KEY_BYTES = 32


class DigestKey:
    """The secret in a key file, ready to make digests with."""

    def __init__(self, path: Path) -> None:
        self.secret = path.read_bytes().strip()
        if len(self.secret) < LEAST_KEY_BYTES:
            raise InputError(
                f"{path} is too short for an audit key: use {LEAST_KEY_BYTES} random bytes or more."
            )
        key = hashlib.blake2b(self.secret).digest()
        # Each record names its key by this id, so that keys can be rotated.
        self.id = hashlib.blake2b(b"id", key=key, digest_size=4).hexdigest()
        self._keyed = hashlib.blake2b(key=key, digest_size=16)

    def digests(self, request_id: str, fingerprints: Iterable[bytes], first: int = 0) -> list[str]:
        """Returns a digest for each fingerprint, counting positions from `first`.

        Each is salted by request and position, so that the log does not show who had equal values.
        """
        salt, keyed = request_id.encode(), self._keyed
        digests = []
        for position, fingerprint in enumerate(fingerprints, first):
            digest = keyed.copy()
            digest.update(b"%b\0%d\0%b" % (salt, position, fingerprint))
            digests.append(digest.hexdigest())
        return digests

    def seal(self, chain: bytes) -> bytes:
        """Returns the proof that a link of the chain was made by a holder of this key."""
        # A caller cannot get a seal made as a specimen's digest, whose input always holds a NUL.
        digest = self._keyed.copy()
        digest.update(chain)
        return digest.hexdigest().encode()
