"""Keyed digests, which confirm a specimen's inputs later without revealing them now."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from labwatt.errors import InputError

_LEAST_KEY_BYTES = 32


class DigestKey:
    def __init__(self, path: Path) -> None:
        secret = path.read_bytes().strip()
        if len(secret) < _LEAST_KEY_BYTES:
            raise InputError(
                f"{path} is too short for an audit key: "
                f"use {_LEAST_KEY_BYTES} random bytes or more."
            )
        key = hashlib.blake2b(secret).digest()
        # Tells `labwatt audit` a wrong key from wrong inputs.
        self.id = hashlib.blake2b(b"id", key=key, digest_size=4).hexdigest()
        self._keyed = hashlib.blake2b(key=key, digest_size=16)

    def digests(self, request_id: str, fingerprints: Iterable[bytes], first: int = 0) -> list[str]:
        """Salted by request and position, so that the log does not show who had equal values."""
        digests = []
        for position, fingerprint in enumerate(fingerprints, first):
            digest = self._keyed.copy()
            digest.update(f"{request_id}\0{position}\0".encode() + fingerprint)
            digests.append(digest.hexdigest())
        return digests


def create_key(path: Path) -> None:
    """Unless there is one. Replicas that start together all end up with the same."""
    if path.exists():
        return
    with tempfile.NamedTemporaryFile(dir=path.parent) as staged, suppress(FileExistsError):
        staged.write(secrets.token_hex(_LEAST_KEY_BYTES).encode())
        staged.flush()
        os.fsync(staged.fileno())
        os.link(staged.name, path)
