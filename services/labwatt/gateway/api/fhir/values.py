"""Puts a test's value in the words that a laboratory would print, for the value mapping to read."""

import re
from contextlib import suppress

from labwatt.gateway.api.fhir.bundle import ReportError
from labwatt.gateway.api.fhir.elements import Concept, FhirRange, Measured, Quantity, Ratio
from labwatt.lab.field_reader import MAX_TEXT_CHARACTERS
from labwatt.lab.mapping.field_mapper import FieldMapper, ReportedValue
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.lab.units import Units

UCUM = "http://unitsofmeasure.org"
_COMPARATORS = ("", "<", "<=", ">=", ">")
# These reasons for an absent value say that there is a result, which may be the worst of all.
_NOT_MISSING = {"as-text", "negative-infinity", "positive-infinity", "unsupported"}
_SNOMED_TAG = re.compile(r" \((?:qualifier value|finding)\)$")


def reported_values(test: Measured, target: FieldMapper) -> list[ReportedValue]:
    """Returns the test's value, in each wording that the task can read if it has several.

    A test with no result gives one empty value. Raises `ReportError` or `Refusal` for a value whose
    meaning is not certain.
    """
    name, reason = target.field.name, test.data_absent_reason
    if len(test.value_names) + (reason is not None) > 1:
        raise ReportError(f"{name} has two values, or one and a dataAbsentReason: send only one.")
    if reason and (hidden := _NOT_MISSING.intersection(reason.codes)):
        raise ReportError(f"{name} is absent as {min(hidden)}: send its value, or a bound.")
    if not test.value_names:
        return [ReportedValue("")]
    if test.value_codeable_concept:
        return _coded(test.value_codeable_concept, target)
    return [_plain(test, target)]


def _plain(test: Measured, target: FieldMapper) -> ReportedValue:
    if test.value_quantity:
        return _quantity(test.value_quantity, target)
    if test.value_range:
        return _range(test.value_range, target)
    if test.value_ratio:
        return _ratio(test.value_ratio, target)
    if test.value_integer is not None:
        return ReportedValue(str(test.value_integer))
    if test.value_boolean is not None:
        return ReportedValue(str(test.value_boolean).lower())
    if test.value_names == ["valueString"]:
        return ReportedValue(_bounded(test.value_string, target))
    kind = quoted(test.value_names[0])
    raise ReportError(f"{target.field.name} is a {kind}: send a quantity, a code or a text.")


def _coded(concept: Concept, target: FieldMapper) -> list[ReportedValue]:
    texts = dict.fromkeys(_SNOMED_TAG.sub("", _bounded(each, target)) for each in concept.wordings)
    values = [ReportedValue(text, codes=concept.codes) for text in texts or [""]]
    if len(values) == 1:
        return values
    # The text and the displays must agree, but one of them may be in words that are not known.
    readable = []
    for value in values:
        if target.entry_for(value) or target.is_readable(value):
            readable.append(value)
    return readable or values[:1]


def _quantity(quantity: Quantity, target: FieldMapper) -> ReportedValue:
    if quantity.comparator not in _COMPARATORS:
        sign = quoted(quantity.comparator)
        raise ReportError(f"{target.field.name} has the comparator {sign}: use <, <=, >= or >.")
    number = quantity.value
    digits = f"{number:.15g}" if isinstance(number, float) else (number or "").strip()
    return ReportedValue(quantity.comparator + digits, _unit(quantity, target))


def _unit(quantity: Quantity, target: FieldMapper) -> str:
    """Returns the UCUM code, or else the unit's text. It raises if the two are known to differ."""
    code, shown = quantity.code.strip(), quantity.unit.strip()
    if not code or quantity.system.replace("https:", "http:").rstrip("/") not in ("", UCUM):
        return shown or code
    # Some senders say by this annotation that a number has no unit.
    code = "1" if code == "{nominal}" else code
    # Text that cannot be converted is taken for another language's way to write the same unit.
    with suppress(Refusal):
        field = target.field
        if shown != code and not Units(field.name, code, field.analyte).are_equal(code, shown):
            raise ReportError(
                f"{field.name} has the unit code {quoted(code)} and the unit {quoted(shown)}, "
                "which differ: correct one."
            )
    return code


def _range(span: FhirRange, target: FieldMapper) -> ReportedValue:
    low, high = (_quantity(end or Quantity(), target) for end in (span.low, span.high))
    if not (low.text and high.text):
        sign, end = (">=", low) if low.text else ("<=", high)
        return ReportedValue(sign + end.text if end.text else "", end.unit)
    if low.unit and high.unit and low.unit != high.unit:
        raise ReportError(f"The ends of {target.field.name}'s range differ in unit: use one.")
    # With a hyphen, a range such as 1-3 could be taken for a date.
    return ReportedValue(f"{low.text} to {high.text}", low.unit or high.unit)


def _ratio(ratio: Ratio, target: FieldMapper) -> ReportedValue:
    above, below = _quantity(ratio.numerator, target), _quantity(ratio.denominator, target)
    if {above.unit, below.unit} - {"", "1"}:
        raise ReportError(f"{target.field.name} is a ratio with units: send it as a quantity.")
    return ReportedValue(f"{above.text}:{below.text}", "1")


def _bounded(text: str, target: FieldMapper) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ReportError(f"{target.field.name} is too long to be a result: send only its value.")
    return text.strip()
