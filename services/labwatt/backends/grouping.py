"""The rules by which small pieces of work share one run, in a gateway and in a backend alike."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from labwatt.backends.workers import INLINE_SECONDS
from labwatt.core.errors import DeadlineError, OverloadedError

T = TypeVar("T")


def quick_groups(pieces: Iterable[tuple[T, Hashable, float]]) -> list[list[T]]:
    """Groups the pieces that have the same key, as long as a group can run on the calling thread.

    Each piece comes with its key and the seconds that it is expected to take.
    """
    groups: list[list[T]] = []
    open_groups: dict[Hashable, list[T]] = {}
    seconds_left: dict[Hashable, float] = {}
    for piece, key, seconds in pieces:
        if key in open_groups and seconds <= seconds_left[key]:
            open_groups[key].append(piece)
            seconds_left[key] -= seconds
        else:
            open_groups[key], seconds_left[key] = [piece], INLINE_SECONDS - seconds
            groups.append(open_groups[key])
    return groups


def retry_alone_or_fail(
    group: Sequence[T],
    error: Exception,
    start: Callable[[Sequence[T]], None],
    fail: Callable[[T, Exception], None],
) -> None:
    """Starts each piece of a failed group again alone, so that only the one at fault fails.

    A piece that was alone already gets the error, and so do all if the error is nobody's fault.
    """
    is_final = len(group) == 1 or isinstance(error, OverloadedError | DeadlineError)
    for piece in group:
        if is_final:
            fail(piece, error)
        else:
            start([piece])
