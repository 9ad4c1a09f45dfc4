"""Held-out specimens that were refused, counted by cause."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RefusalGroup:
    """The specimens that were refused for one reason."""

    # Follows the word "because".
    reason: str
    # By class.
    counts: tuple[int, ...]
    # What a schema file would have to say for them to be scored, if anything, and where.
    schema_line: str
    schema_place: str
