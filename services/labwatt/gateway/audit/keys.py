"""Keeps the audit key on disk while it is in use, and finds the keys of earlier records."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from labwatt.bundle.files import locked
from labwatt.core.errors import InputError
from labwatt.gateway.audit.digest import LEAST_KEY_BYTES, DigestKey
from labwatt.gateway.audit.settings import AuditSettings

log = logging.getLogger(__name__)

# A keyring holds each key under its id.
Keyring = dict[str, DigestKey]


def first_key(settings: AuditSettings) -> DigestKey:
    """Reads the key that a process starts with. The default key is made if there is none."""
    if not settings.audit_key_file:
        _store_unless_present(settings.key_file, secrets.token_hex(LEAST_KEY_BYTES).encode())
    return DigestKey(settings.key_file)


def current_key(settings: AuditSettings, in_use: DigestKey) -> DigestKey:
    """Reads the key file again, so that records are only made with a key that is on disk.

    A default key that was deleted is put back, and one that was replaced or damaged is kept
    beside it. A key that the site keeps apart is never copied anywhere.
    """
    is_default = not settings.audit_key_file
    if is_default and _store_unless_present(settings.key_file, in_use.secret):
        log.warning("The audit key had been deleted, and was put back")
    if is_default and settings.key_file.read_bytes().strip() != in_use.secret:
        _store_unless_present(settings.folder / f"digest-{in_use.id}.key", in_use.secret)
    key = DigestKey(settings.key_file)
    if key.id != in_use.id:
        log.info("The audit key was replaced", extra={"key_id": key.id})
    return key


def find_keys(folder: Path, named: Iterable[Path]) -> Keyring:
    """Reads the named keys, or else each file in the audit folder that has `.key` in its name.

    Whoever can change the log can put a key beside it, so named keys are trusted alone.
    """
    keys = [DigestKey(path) for path in named]
    if not keys:
        for path in folder.glob("*.key*"):
            with suppress(InputError, OSError):
                keys.append(DigestKey(path))
    return {key.id: key for key in keys}


def _store_unless_present(path: Path, secret: bytes) -> bool:
    """Returns whether it stored the key. Replicas that race all end up with the same one."""
    if path.exists():
        return False
    # A hard link would need no lock, but shares such as Azure Files have no hard links.
    with locked(path.parent / ".lock", mode=0o600):
        if path.exists():
            return False
        descriptor, staged = tempfile.mkstemp(dir=path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(secret)
                file.flush()
                os.fsync(descriptor)
            Path(staged).replace(path)
        finally:
            Path(staged).unlink(missing_ok=True)
    return True
