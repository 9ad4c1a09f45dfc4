"""Held-out specimens that were refused, counted by cause."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RefusalGroup:
    """The specimens that were refused for one reason."""

    # This phrase follows the word "because".
    reason: str
    # There is a count for each class.
    counts: tuple[int, ...]
    # If a line in a schema file would let them be scored, these give the line and its place.
    schema_line: str
    schema_place: str
