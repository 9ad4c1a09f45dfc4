import numpy as np
import pytest

from labwatt.lab.analytes import all_analytes, analyte_named, analytes_named
from labwatt.lab.names import split_unit
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.recognition import recognise
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field, Schema
from labwatt.lab.units import Units, conversion
from labwatt.training.schema.ranges import fit_field

# The factors that tables of SI units print, which were not worked out from our molar masses.
PUBLISHED_FACTORS = [
    ("Glucose", "mg/dL", "mmol/L", 0.0555),
    ("Creatinine", "mg/dL", "umol/L", 88.4),
    ("Bilirubin", "mg/dL", "umol/L", 17.1),
    ("Direct bilirubin", "mg/dL", "umol/L", 17.1),
    ("Indirect bilirubin", "mg/dL", "umol/L", 17.1),
    ("Haemoglobin", "g/dL", "mmol/L", 0.6206),
    ("MCHC", "g/dL", "mmol/L", 0.6206),
    ("Lactate", "mg/dL", "mmol/L", 0.111),
    ("BUN", "mg/dL", "mmol/L", 0.357),
    ("Urea", "mg/dL", "mmol/L", 0.1665),
    ("Uric acid", "mg/dL", "umol/L", 59.48),
    ("Cholesterol", "mg/dL", "mmol/L", 0.02586),
    ("HDL", "mg/dL", "mmol/L", 0.02586),
    ("LDL-C", "mg/dL", "mmol/L", 0.02586),
    ("Triglycerides", "mg/dL", "mmol/L", 0.01129),
    ("Calcium", "mg/dL", "mmol/L", 0.2495),
    ("Calcium", "mEq/L", "mmol/L", 0.5),
    ("Ionized calcium", "mg/dL", "mmol/L", 0.2495),
    ("Magnesium", "mg/dL", "mmol/L", 0.4114),
    ("Magnesium", "mEq/L", "mmol/L", 0.5),
    ("Phosphate", "mg/dL", "mmol/L", 0.323),
    ("Sodium", "mg/dL", "mmol/L", 0.435),
    ("Potassium", "mg/dL", "mmol/L", 0.2558),
    ("Chloride", "mg/dL", "mmol/L", 0.2821),
    ("CO2", "mEq/L", "mmol/L", 1),
    ("Iron", "ug/dL", "umol/L", 0.179),
    ("TIBC", "ug/dL", "umol/L", 0.179),
    ("Ammonia", "ug/dL", "umol/L", 0.587),
    ("Ethanol", "mg/dL", "mmol/L", 0.2171),
    ("BHB", "mg/dL", "mmol/L", 0.096),
    ("Vitamin B12", "pg/mL", "pmol/L", 0.738),
    ("Folate", "ng/mL", "nmol/L", 2.266),
    ("25-OH vitamin D", "ng/mL", "nmol/L", 2.496),
    ("Free T4", "ng/dL", "pmol/L", 12.87),
    ("T4", "ug/dL", "nmol/L", 12.87),
    ("FT3", "pg/mL", "pmol/L", 1.536),
    ("T3", "ng/dL", "nmol/L", 0.01536),
    ("Cortisol", "ug/dL", "nmol/L", 27.59),
    ("Testosterone", "ng/dL", "nmol/L", 0.0347),
    ("PTH", "pg/mL", "pmol/L", 0.106),
    ("BNP", "pg/mL", "pmol/L", 0.289),
    ("NT-proBNP", "pg/mL", "pmol/L", 0.118),
    ("Urobilinogen", "mg/dL", "umol/L", 16.9),
    ("Urine creatinine", "mg/dL", "mmol/L", 0.0884),
    ("ACR", "mg/g{creat}", "mg/mmol", 0.113),
    ("ALT", "U/L", "ukat/L", 0.01667),
    ("pCO2", "mmHg", "kPa", 0.1333),
    ("eGFR", "mL/min/{1.73_m2}", "mL/s/1.73m2", 0.01667),
    ("Troponin I", "ng/mL", "ng/L", 1000),
    ("Sodium", "mEq/L", "mM", 1),
    ("Creatinine", "µM", "umol/L", 1),
    ("WBC", "/cmm", "E9/L", 0.001),
    ("WBC", "x10(3)/mcL", "/nL", 1),
    ("WBC", "/nl", "10^9/L", 1),
    ("WBC", "K/mcL", "10^9/L", 1),
    ("Platelets", "Thousand/uL", "/uL", 1000),
    ("Platelets", "Gpt/l", "K/uL", 1),
    ("RBC", "#/HPF", "/[HPF]", 1),
    ("Glucose", "mg%", "mmol/L", 0.0555),
    ("Creatinine", "mcmol/L", "mg/dL", 0.01131),
    ("ALT", "unit/L", "IU/L", 1),
    ("Colony count", "CFU/mL", "[CFU]/L", 1000),
    ("Viral load", "copies/mL", "{copies}/uL", 0.001),
    ("Carbon dioxide, total", "mEq/L", "mmol/L", 1),
]


@pytest.mark.parametrize(("name", "unit", "own_unit", "factor"), PUBLISHED_FACTORS)
def test_conversions_agree_with_published_factors(name, unit, own_unit, factor):
    assert Units(name, own_unit).convert(10, unit) == pytest.approx(10 * factor, rel=3e-3)


@pytest.mark.parametrize(("name", "unit", "own_unit", "factor"), PUBLISHED_FACTORS)
def test_a_unit_is_also_understood_in_a_heading_and_after_a_number(name, unit, own_unit, factor):
    reader = SpecimenReader(Schema(fields=(Field(name=name, kind="number", unit=own_unit),)))
    assert split_unit(f"{name} ({unit})") == (name, unit)
    for value in ((f"{name} ({unit})", 10.0, ""), (name, f"10 {unit}", "")):
        assert reader.read([value])[0] == [pytest.approx(10 * factor, rel=3e-3)]


@pytest.mark.parametrize(
    ("name", "number", "unit", "own_unit", "expected"),
    [
        ("HbA1c", 48, "mmol/mol", "%", 6.5),
        ("Hb A1c", 8, "%{Hb}", "mmol/mol", 64),
        ("Viral load", 5.3, "{Log_copies}/mL", "{copies}/mL", 199_500),
        ("HIV RNA", 1000, "copies/mL", "log10 copies/mL", 3),
        ("HBV DNA", 4, "Log IU/mL", "[IU]/mL", 10_000),
        ("D-dimer", 0.5, "ug{FEU}/mL", "ng/mL FEU", 500),
        ("D-dimer FEU", 0.5, "mg/L FEU", "ng/mL", 500),
        ("WBC", 7000, "{cells}/uL", "10*9/L", 7),
    ],
)
def test_units_that_are_more_than_a_factor(name, number, unit, own_unit, expected):
    assert Units(name, own_unit).convert(number, unit) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize(
    ("name", "unit", "own_unit"),
    [
        ("D-dimer", "ng{D-DU}/mL", "ng{FEU}/mL"),
        ("D-dimer", "ug/mL FEU", "ng/mL"),
        ("D-dimer", "ng/mL", "ng/mL FEU"),
        ("D-dimer FEU", "ng/mL DDU", "ng/mL"),
        ("Viral load", "[IU]/mL", "{copies}/mL"),
        ("Colony count", "{Log_CFU}/g", "{CFU}/g"),
        ("Urea", "mg{N}/dL", "mg/dL"),
        ("Marker", "{thousands}/uL", "/uL"),
        ("Hb S", "mmol/L", "g/dL"),
        ("LDL-P", "nmol/L", "mg/dL"),
    ],
)
def test_what_is_not_known_to_be_the_same_does_not_convert(name, unit, own_unit):
    with pytest.raises(Refusal) as raised:
        Units(name, own_unit).convert(5, unit)
    assert raised.value.code == RefusalCode.UNKNOWN_UNIT


@pytest.mark.parametrize(
    "name",
    [
        "Protein S",
        "Protein C",
        "Hb S",
        "LDL-P",
        "HDL-P",
        "CSF glucose",
        "Protein (CSF)",
        "Ca 15-3",
        "Insulin units",
        "Peak pressure",
        "Venous pressure",
        "Calcium volume",
        "Creatinine change",
    ],
)
def test_a_like_named_analyte_is_not_known(name):
    assert analyte_named(name) is None


@pytest.mark.parametrize(
    ("name", "analyte"),
    [
        ("Sodium (Na)", "sodium"),
        ("Potassium (K+)", "potassium"),
        ("C-Reactive Protein (CRP)", "CRP"),
        ("HbA1c (IFCC)", "HbA1c"),
        ("Creatinine (enzymatic)", "creatinine"),
        ("Troponin I, High Sensitivity", "troponin"),
        ("D-Dimer Quant", "D-dimer"),
        ("ABG pH", "pH"),
        ("SerumCreatinine", "creatinine"),
        ("lactate_max", "lactate"),
        ("Bilirubin day 3", "bilirubin"),
        ("Glucose (urine)", "urine glucose"),
        ("Creatinine [Mass/volume] in Serum or Plasma", "creatinine"),
        ("Mean platelet volume", "MPV"),
        ("Blood pressure", "blood pressure"),
        ("4548-4", "HbA1c"),
    ],
)
def test_everyday_headings_are_known(name, analyte):
    assert analyte_named(name).name == analyte


@pytest.mark.parametrize("analyte", all_analytes(), ids=lambda analyte: analyte.name)
def test_each_row_of_the_table_is_whole(analyte):
    assert analyte in analytes_named(analyte.name)
    assert analyte.least <= analyte.least_reported <= analyte.typical < analyte.most
    assert all(conversion(unit, analyte.units[0], analyte) for unit in analyte.units)


@pytest.mark.parametrize(
    ("name", "unit", "least", "most", "expected"),
    [
        ("pH", "", 7.2, 7.5, ("pH", "")),
        ("pH", "", 5, 8, ("urine pH", "")),
        ("S-CREA", "", 50, 130, ("creatinine", "umol/L")),
        ("2160-0", "", 0.5, 1.5, ("creatinine", "mg/dL")),
        ("Creatinine", "mg/dL", 20, 250, ("urine creatinine", "mg/dL")),
        ("Sodium", "mmol/L", 15, 200, ("urine sodium", "mmol/L")),
        ("Ca++", "mmol/L", 1, 1.4, ("ionised calcium", "mmol/L")),
        ("Neutrophils", "%", 30, 90, ("neutrophil share", "%")),
        ("WBC", "/HPF", 0, 50, ("urine WBC per field", "/HPF")),
        ("NISysABP", "", 80, 180, ("systolic pressure", "mmHg")),
        ("Bilirubin", "", 0.1, 1.7, ("bilirubin", "mg/dL")),
        ("Glucose", "", 3, 13, ("glucose", "mmol/L")),
        ("Creatinine", "", 50, 140, ("creatinine", "umol/L")),
        ("Creatinine", "umol/L", 400, 1400, ("creatinine", "umol/L")),
        ("Albumin", "", 15, 39, ("albumin", "g/L")),
        ("WBC", "/uL", 1, 90, ("urine WBC", "/uL")),
        ("CRP", "", 20, 280, ("CRP", "mg/L")),
        ("RR", "", 600, 1100, None),
        ("Sodium", "", -2.5, 2.5, None),
    ],
)
def test_the_values_tell_which_analyte_a_name_means(name, unit, least, most, expected):
    values = np.linspace(least, most, 50, dtype=np.float32)
    known = recognise(fit_field(Field(name=name, kind="number", unit=unit), values))
    assert (known and (known.analyte.name, known.unit)) == expected
