"""Writes quantities and users' text for people to read, in reports, messages and the terminal."""

import math
import re
from datetime import UTC, datetime
from os import PathLike

# These characters move the cursor, end a line or turn the direction of writing.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PREFIXES = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))


def joules(value: float) -> str:
    """Returns an energy with its SI prefix, such as `27.6 µJ`."""
    return _with_prefix(value, "J")


def seconds(value: float) -> str:
    """Returns a duration with its SI prefix, such as `1.2 ms`."""
    return _with_prefix(value, "s")


def percent(share: float, decimals: int = 1) -> str:
    """Returns a share of 1 as a percentage, such as `12.5%`."""
    return f"{share:.{decimals}%}"


def count(value: float) -> str:
    """Returns a whole number with its thousands separated, such as `4,000`."""
    return f"{value:,.0f}"


def ratio(value: float) -> str:
    """Returns a ratio to two decimals, with fewer if it is large, or `∞`."""
    if math.isinf(value):
        return "∞"
    return f"{value:.2f}" if value < 10 else f"{value:,.1f}"


def p_value(p: float) -> str:
    """Returns a p-value as journals print it: to three decimals, or `<0.001`."""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def energy_source(source: str) -> str:
    """Returns the words that tell a reader whether an energy was measured or estimated."""
    return "estimated from CPU time" if source == "estimate" else f"measured by the {source} meter"


def utc_time(epoch_seconds: float) -> str:
    """Returns a Unix time to the second, as in `2026-07-01 08:30:00 UTC`."""
    return f"{datetime.fromtimestamp(epoch_seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def printable(text: str) -> str:
    """Spells out the control characters in a user's text, so that no terminal acts on them."""
    return _CONTROL_CHARACTER.sub(lambda found: repr(found[0])[1:-1], text)


def as_unicode(name: str | PathLike[str]) -> str:
    r"""Returns a file's name, or text that quotes one, in a form that UTF-8 can hold.

    A name's bytes need not be UTF-8. The others are spelt out, so a Latin-1 `é` becomes `\xe9`.
    """
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


def _with_prefix(value: float, unit: str) -> str:
    """Rounds to three significant digits, and picks the prefix that suits the result."""
    rounded = float(f"{value:.3g}")
    size, prefix = next((pair for pair in _PREFIXES if abs(rounded) >= pair[0]), _PREFIXES[-1])
    return f"{rounded / size:,g} {prefix if value else ''}{unit}"
