"""Digests, by which the queue recognises what it no longer holds."""

import hashlib


def digest(*parts: object) -> str:
    """A digest of the parts. Queues keep digests for good, so this must never change."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


def accession_key(sender: str, accession: str, task: str) -> str:
    """The key under which one sender's accession number is stored for one task."""
    return digest(sender, accession, task)


def order_number_key(number: str) -> str:
    """The key of a placer or filler number, which is empty if there is no such number."""
    return digest("order", number) if number else ""
