"""Tells which analyte a field holds, and in which unit, from its name and its training values.

A name is not enough: `pH` may be of blood or of urine, and `temp` may be a code from 1 to 4. Only
the percentiles that every bundle stores are used, so an older bundle is recognised as a new one is.
"""

import math
from dataclasses import dataclass

from labwatt.lab.analytes import NO_ANALYTE, Analyte, analytes_named
from labwatt.lab.schema import Field, Spread
from labwatt.lab.units import Conversion, conversion

# An analyte is preferred if training's median is within this factor of its typical value.
_NEAR_TYPICAL = 20
# With no unit to go by, the median must be within this factor.
_FURTHEST_FROM_TYPICAL = 100
# If training also has values that the analyte cannot have, it must be within this one.
_FURTHEST_WITH_STRAYS = 3
_HIGHEST_SMALL_COUNT = 10
_HIGHEST_CODE = 5


@dataclass(frozen=True)
class Recognised:
    """What the table of analytes says about a field. Numbers are in the field's own unit."""

    analyte: Analyte
    # The field's unit or, if it has none, the likeliest. No number is converted by a guess.
    unit: str
    least: float
    most: float
    least_reported: float
    # The analyte's other usual units, each with its conversion into the field's.
    other_units: dict[str, Conversion]


@dataclass(frozen=True)
class _Match:
    analyte: Analyte
    unit: str
    from_table: Conversion
    # The lowest rank is the best. A name that does not say "urine" means blood wherever blood fits.
    rank: tuple[bool, bool, bool, float]


def recognise(field: Field) -> Recognised | None:
    """Returns the known analyte that suits a field's name, unit and training values, if any."""
    spread = field.spread
    if field.kind != "number" or spread is None or field.analyte == NO_ANALYTE:
        return None
    if not field.unit and _holds_codes(spread):
        return None
    matches = []
    for analyte in analytes_named(field.analyte or field.name):
        # A word such as "negative" is read as 0, so that must be possible.
        if analyte.least > 0 and 0 in field.numbers.values():
            continue
        for unit in [field.unit] if field.unit else analyte.units:
            if match := _match(analyte, unit, spread, unit_is_known=bool(field.unit)):
                matches.append(match)
    if not matches:
        return None

    best = min(matches, key=lambda match: match.rank)
    analyte = best.analyte
    # A number is impossible only if it is so in every unit that the values suit. Blood keeps most
    # analytes within narrow bounds, so values that vary widely may be of urine after all.
    may_be_urine = _varies_widely(spread, analyte)
    suitable = [
        match
        for match in matches
        if match.analyte is analyte or (may_be_urine and match.analyte.is_in_urine)
    ]
    return Recognised(
        analyte,
        best.unit,
        least=min(match.from_table(match.analyte.least) for match in suitable),
        most=max(match.from_table(match.analyte.most) for match in suitable),
        least_reported=best.from_table(analyte.least_reported),
        other_units=_other_units(analyte, best.unit),
    )


def _varies_widely(spread: Spread, analyte: Analyte) -> bool:
    """Says whether the values span over half of the analyte's range, on a logarithmic scale."""
    if spread.median <= 0 or analyte.least_reported <= 0:
        return False
    span = spread.p99 / spread.p1 if spread.p1 > 0 else (spread.p99 / spread.median) ** 2
    return span > math.sqrt(analyte.most / analyte.least_reported)


def _holds_codes(spread: Spread) -> bool:
    return spread.is_whole and spread.p0_1 >= -1 and spread.p99_9 <= _HIGHEST_CODE


def _match(analyte: Analyte, unit: str, spread: Spread, *, unit_is_known: bool) -> _Match | None:
    """Says how well the values suit an analyte in this unit, or returns None if they do not."""
    from_table = conversion(analyte.units[0], unit, analyte)
    if from_table is None:
        return None
    least, most = from_table(analyte.least), from_table(analyte.most)
    if not least <= spread.median <= most:
        return None

    middle = spread.median or spread.p99
    times_off = 1.0
    if middle > 0 and analyte.least >= 0:
        typical = from_table(analyte.typical)
        times_off = max(middle / typical, typical / middle)
    # The limits are widened a little, because the percentiles were rounded to float32.
    has_strays = spread.p1 < least - 1e-6 * abs(least) or spread.p99 > most * (1 + 1e-6)
    if has_strays:
        is_too_far = times_off > _FURTHEST_WITH_STRAYS
    else:
        is_too_low = 0 < middle < from_table(analyte.least_reported)
        is_too_far = not unit_is_known and (is_too_low or times_off > _FURTHEST_FROM_TYPICAL)
    if is_too_far:
        return None

    # Zeros are often written for "not done", but among small whole numbers they are counts.
    is_small_count = spread.is_whole and spread.median <= _HIGHEST_SMALL_COUNT
    has_only_zeros_astray = spread.p1 == 0 and spread.p99 <= most and not is_small_count
    fits_badly = has_strays and not has_only_zeros_astray
    rank = times_off > _NEAR_TYPICAL, fits_badly, analyte.is_in_urine, times_off
    return _Match(analyte, unit, from_table, rank)


def _other_units(analyte: Analyte, own_unit: str) -> dict[str, Conversion]:
    others = {}
    for unit in analyte.units:
        to_own = conversion(unit, own_unit, analyte)
        if to_own and not math.isclose(to_own(2.0), 2.0):
            others[unit] = to_own
    return others
