"""Quantities as people read them, in reports, messages and the terminal."""

import re

# These move the cursor, end a line or turn the direction of writing.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PREFIXES = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"))


def joules(value: float) -> str:
    return _with_prefix(value, "J")


def seconds(value: float) -> str:
    return _with_prefix(value, "s")


def percent(share: float, decimals: int = 1) -> str:
    return f"{share:.{decimals}%}"


def count(value: float) -> str:
    return f"{value:,.0f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def energy_source(source: str) -> str:
    return "estimated from CPU time" if source == "estimate" else f"measured by the {source} meter"


def printable(text: str) -> str:
    """A user's text with its control characters spelt out, so that a terminal only shows them."""
    return _CONTROL_CHARACTER.sub(lambda found: repr(found[0])[1:-1], text)


def _with_prefix(value: float, unit: str) -> str:
    """Three significant digits, as in `27.6 µJ`."""
    rounded = float(f"{value:.3g}")
    size, prefix = next((pair for pair in _PREFIXES if abs(rounded) >= pair[0]), _PREFIXES[-1])
    return f"{rounded / size:,g} {prefix if value else ''}{unit}"
