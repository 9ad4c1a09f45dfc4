"""Digests, by which the queue recognises messages and numbers after it has purged them."""

import hashlib

from labwatt.lab.words import NO_RESULT, NOTHING_FOUND, word_key

_NO_NUMBER = NO_RESULT | NOTHING_FOUND | {"unk"}


def digest(*parts: object) -> str:
    """Returns a digest of the parts' `repr`. Queues keep digests, so this must never change."""
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:32]


def accession_key(sender: str, accession: str, task: str) -> str:
    """Returns the key under which one sender's accession number is stored for one task."""
    return digest(sender, accession, task)


def order_number_key(number: str) -> str:
    """Returns the key of a placer or filler number, or an empty string if there is no number."""
    return digest("order", number) if number else ""


def placer_number_key(number: str) -> str:
    """Returns the key of a placer number, or an empty string for a placeholder such as `NA`."""
    is_placeholder = word_key(number) in _NO_NUMBER or not number.strip("0-. ")
    return "" if is_placeholder else order_number_key(number)
