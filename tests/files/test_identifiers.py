"""Identifiers are left out of a model, and fields that resemble them are not."""

import uuid

import numpy as np
import pytest

from labwatt.training.schema.survey import Survey

ROWS = 200
random = np.random.default_rng(0)


def whole(low, high):
    return random.integers(low, high, ROWS)


def reason(heading, values):
    survey = Survey(heading, "")
    survey.add([str(value) for value in values])
    return survey.reason_to_leave_out()


IDENTIFIERS = {
    "No_Pation": whole(100, 9_000_000),
    "Pt number": whole(1, 900),
    "Pt": whole(1000, 5000),
    "Patient ID": whole(1, 9),
    "Hosp. No.": whole(1, 900),
    "Lab ref": whole(1, 900),
    "Phone": whole(1, 900),
    "Biobank number": whole(2000, 9000),
    "Kennung": np.repeat(whole(100_000, 9_000_000)[:50], 4),
    "Number (MRN)": whole(1, 900),
    "Patient number (anonymised)": whole(1, 900),
    "ID (patient)": whole(1, 900),
    "Mother": whole(1000, 5000),
    "Padded": [f"{number:06}" for number in whole(1, 900)],
    "Coded": [f"AB-{number}" for number in whole(100, 140)],
    "Hashed": [uuid.UUID(int=int(number) * 7**40) for number in whole(1, 40)],
}
FIELDS = {
    "No. of pregnancies": whole(0, 25),
    "Number of admissions": whole(0, 40),
    "PT": whole(10, 130),
    "Pt (s)": whole(10, 60),
    "pt": np.round(random.normal(13, 2, ROWS), 1),
    "NO": np.round(random.normal(30, 8, ROWS), 1),
    "PID": random.choice(["yes", "no"], ROWS),
    "Patient age": whole(18, 95),
    "Patient": random.choice(["inpatient", "outpatient", "emergency"], ROWS),
    "Visit number": whole(1, 6),
    "Lipid": whole(100, 300),
    "Copy number": whole(1000, 90_000),
    "Viral load": whole(10_000, 9_000_000),
    "Peak area": random.normal(500_000, 50_000, ROWS).astype(int),
    "Marker": random.lognormal(12, 1.5, ROWS).astype(int),
    "Thrombos": whole(150, 450) * 1000,
    "Sequence type": [f"ST{number}" for number in np.minimum(random.zipf(1.5, ROWS), 60)],
}
USUAL_VALUES = {
    "Age (mother)": 30,
    "APTT (patient)": 35,
    "PT (patient)": 40,
    "Bilirubin (infant)": 200,
    "Weight (baby)": 3200,
    "Baby": 3200,
    "Glucose (lab)": 110,
    "Platelets (n)": 250,
    "N%": 60,
    "N#": 4200,
    "PT Index (%)": 90,
    "PT index": 90,
    "RET#": 60_000,
    "CD3#": 1400,
    "Leukocyte number": 7000,
    "Neutrophil number": 4200,
}
for name, usual in USUAL_VALUES.items():
    FIELDS[name] = random.normal(usual, usual / 4, ROWS).astype(int)


@pytest.mark.parametrize("heading", IDENTIFIERS)
def test_an_identifier_is_left_out(heading):
    assert reason(heading, IDENTIFIERS[heading]) is not None


@pytest.mark.parametrize("heading", FIELDS)
def test_a_field_is_kept(heading):
    assert reason(heading, FIELDS[heading]) is None
