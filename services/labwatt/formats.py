"""Energies and times as people read them."""

_PREFIXES = (("", 1.0), ("m", 1e-3), ("µ", 1e-6), ("n", 1e-9))


def joules(value: float) -> str:
    return _with_prefix(value, "J")


def seconds(value: float) -> str:
    return _with_prefix(value, "s")


def _with_prefix(value: float, unit: str) -> str:
    rounded = float(f"{value:.3g}")
    fitting = ((prefix, size) for prefix, size in _PREFIXES if abs(rounded) >= size or not rounded)
    prefix, size = next(fitting, _PREFIXES[-1])
    return f"{rounded / size:g} {prefix}{unit}"
