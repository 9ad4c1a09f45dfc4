"""Digests, by which the queue recognises what it no longer holds."""

import hashlib

from labwatt.lab.words import NO_RESULT, NOTHING_FOUND, word_key

_NO_NUMBER = NO_RESULT | NOTHING_FOUND | {"unk"}


def digest(*parts: object) -> str:
    """A digest of the parts. Queues keep digests for good, so this must never change."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


def accession_key(sender: str, accession: str, task: str) -> str:
    """The key under which one sender's accession number is stored for one task."""
    return digest(sender, accession, task)


def order_number_key(number: str) -> str:
    """The key of a placer or filler number, which is empty if there is no such number."""
    return digest("order", number) if number else ""


def placer_number_key(number: str) -> str:
    """The key of a placer number, which is empty for a placeholder such as `0` or `NA`."""
    is_placeholder = word_key(number) in _NO_NUMBER or not number.strip("0-. ")
    return "" if is_placeholder else order_number_key(number)
