"""What is known of common analytes: their names, usual units, molar mass and possible values."""

from typing import NamedTuple

from labwatt.lab.names import fold, split_unit


class Analyte(NamedTuple):
    # Separated by "|". The first is the one that a schema file's `analyte` gives.
    names: str
    # The units in which laboratories report it, separated by spaces.
    units: str = ""
    # A healthy value in the first unit. It only ever tells which unit a column is likely in.
    typical: float = 1.0
    grams_per_mole: float | None = None
    valence: int | None = None
    # In the first unit.
    plausible_max: float | None = None


AGE = Analyte("age|patient age", "years months days", 40, plausible_max=125)

ANALYTES = (
    AGE,
    Analyte("albumin|alb", "g/dL g/L", 4.2),
    Analyte("bicarbonate|hco3", "mmol/L", 24, 61.02, 1),
    Analyte("bilirubin|bil|bili|tbil|tbili", "mg/dL umol/L", 0.6, 584.67),
    Analyte("bun|urea nitrogen", "mg/dL mmol/L", 14, 28.014),
    Analyte("calcium|ca", "mg/dL mmol/L", 9.5, 40.078, 2),
    Analyte("chloride|cl", "mmol/L", 102, 35.45, 1),
    Analyte("cholesterol|chol", "mg/dL mmol/L", 190, 386.66),
    Analyte("creatinine|crea|creat|cr", "mg/dL umol/L", 0.9, 113.12),
    Analyte("direct bilirubin|conjugated bilirubin|dbil", "mg/dL umol/L", 0.2, 584.67),
    Analyte("glucose|glu|gluc", "mg/dL mmol/L", 100, 180.16),
    Analyte("haematocrit|hematocrit|hct|pcv", "% L/L", 42, plausible_max=100),
    Analyte("haemoglobin|hemoglobin|hb|hgb", "g/dL g/L mmol/L", 13, 16_114),
    Analyte("hdl|hdl cholesterol|hdl c", "mg/dL mmol/L", 55, 386.66),
    Analyte("iron|fe", "ug/dL umol/L", 100, 55.845),
    Analyte("lactate|lactic acid", "mmol/L mg/dL", 1.5, 90.08, 1),
    Analyte("ldl|ldl cholesterol|ldl c", "mg/dL mmol/L", 110, 386.66),
    Analyte("magnesium|mg", "mg/dL mmol/L", 2, 24.305, 2),
    Analyte("ph", plausible_max=14),
    Analyte("phosphate|phosphorus|phos", "mg/dL mmol/L", 3.5, 30.974),
    Analyte("platelets|platelet|plt", "10*9/L /uL", 250),
    Analyte("potassium|k", "mmol/L", 4.2, 39.098, 1, plausible_max=20),
    Analyte("protein|prot|tp", "g/dL g/L", 7),
    Analyte("rbc|erythrocytes|red cells", "10*12/L /uL", 4.7),
    Analyte("sodium|na", "mmol/L", 140, 22.99, 1, plausible_max=300),
    Analyte("specific gravity|sg", plausible_max=1.2),
    Analyte("temperature|temp", "°C °F", 37),
    Analyte("triglycerides|triglyceride|trig", "mg/dL mmol/L", 120, 885.7),
    Analyte("urea", "mg/dL mmol/L", 30, 60.06),
    Analyte("uric acid|urate", "mg/dL umol/L", 5, 168.11),
    Analyte("wbc|leukocytes|leucocytes|white cells|pus cells", "10*9/L /uL", 7),
    # These have one usual unit, or two that a sick patient's value cannot tell apart.
    Analyte("alp|alkaline phosphatase"),
    Analyte("alt|alat|sgpt"),
    Analyte("ast|asat|sgot"),
    Analyte("crp|c reactive protein"),
    Analyte("ggt"),
    Analyte("tsh"),
)

_BY_NAME = {name: analyte for analyte in ANALYTES for name in analyte.names.split("|")}
_QUALIFIERS = {"serum", "plasma", "blood", "s", "p", "b", "total", "fasting", "level", "count"}


def analyte_named(name: str) -> Analyte | None:
    """Finds glucose in `Glucose`, `S-GLU` and `fasting_glucose`, but not in `Glucose ratio`."""
    words = fold(split_unit(name)[0]).replace("-", " ").replace(",", " ").split()
    return _BY_NAME.get(" ".join(word for word in words if word not in _QUALIFIERS))
