"""Ordinary signs: their usual names, and the readings that no living patient can give."""

import re
from dataclasses import dataclass

from labwatt.lab.measures import measure
from labwatt.lab.schema import Field


@dataclass(frozen=True)
class Scale:
    """One unit of a sign. Readings outside `low` and `high` are artefacts or slips."""

    # Empty where the range holds in any unit that most readings fit.
    unit: str
    low: float
    high: float
    # `reading * factor + offset` is in the sign's first scale.
    factor: float = 1.0
    offset: float = 0.0

    def suits(self, unit: str) -> bool:
        return not unit or not self.unit or measure(unit) == measure(self.unit)


@dataclass(frozen=True)
class Vital:
    name: str
    # Matches a field's name in lower case, without spaces or punctuation.
    spelling: str
    scales: tuple[Scale, ...]


def _pressure(kind: str) -> str:
    route = "(?:ni|noninvasive|invasive|art|arterial|cuff)?"
    pressure = "(?:a?bp|nibp|(?:arterial|blood)?pressure)"
    return f"{route}(?:{kind}|{pressure}(?:{kind})|(?:{kind}){pressure})"


PULSE = Vital("pulse", "hr|heartrate|pulse(rate)?", (Scale("/min", 10, 350),))
SYSTOLIC = Vital("systolic pressure", "sbp|" + _pressure("sys|systolic"), (Scale("mmHg", 20, 350),))
BREATHING = Vital("breathing rate", "rr|resps?|resp(irat(ory|ion))?rate", (Scale("/min", 1, 150),))
TEMPERATURE = Vital(
    "temperature",
    "(body)?temp(erature)?[cf]?",
    (Scale("°C", 20, 46), Scale("°F", 68, 115, 5 / 9, -160 / 9)),
)
SATURATION = Vital(
    "oxygen saturation",
    "s[ap]o2|(o2|oxygen)sat(s|uration)?",
    (Scale("%", 20, 100), Scale("", 0.2, 1, 100)),
)
INSPIRED_OXYGEN = Vital("inspired oxygen", "fio2", (Scale("", 0.2, 1), Scale("%", 20, 100, 0.01)))
COMA_SCALE = Vital("coma scale", "gcs(total)?|glasgowcomas(cale|core)", (Scale("", 3, 15),))

VITALS = (
    PULSE,
    SYSTOLIC,
    BREATHING,
    TEMPERATURE,
    SATURATION,
    INSPIRED_OXYGEN,
    COMA_SCALE,
    Vital("mean pressure", "mbp|" + _pressure("map|mean"), (Scale("mmHg", 10, 280),)),
    Vital("diastolic pressure", "dbp|" + _pressure("dias?|diastolic"), (Scale("mmHg", 5, 250),)),
    Vital("blood pH", "(arterial|blood)?ph", (Scale("", 6.2, 8.2),)),
    Vital("height", "height", (Scale("", 20, 275),)),
    Vital("weight", "(body)?weight", (Scale("", 0.2, 1000),)),
)


def recognise(field_name: str) -> Vital | None:
    plain = re.sub(r"[\W_]", "", field_name.lower())
    return next((vital for vital in VITALS if re.fullmatch(vital.spelling, plain)), None)


def scale_of(field: Field) -> tuple[Vital, Scale] | None:
    """What a learned field measures, if training gave it an ordinary sign's range."""
    vital = recognise(field.name)
    limits = field.plausible_min, field.plausible_max
    scales = [each for each in vital.scales if (each.low, each.high) == limits] if vital else []
    return (vital, scales[0]) if vital and scales else None
