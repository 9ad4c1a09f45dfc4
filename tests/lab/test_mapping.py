import tomllib

import pytest

from labwatt.core.errors import InputError
from labwatt.lab.mapping.entries import ValueMapping, load_mapping
from labwatt.lab.mapping.field_mapper import ReportedValue
from labwatt.lab.mapping.mapper import Mapper, ReportedPanel
from labwatt.lab.mapping.unmapped import Unmapped
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field, Schema

SCHEMA = Schema(
    fields=(
        Field(name="Protein", kind="grade", words=("NEGATIVE", "TRACE", "1+", "2+")),
        Field(name="Mucus", kind="grade", words=("NONE SEEN", "FEW", "MANY")),
        Field(name="WBC", kind="number", unit="/HPF", codes=("5821-4",)),
    )
)
ENTRIES = """
fields = { UPRO = "protein" }
ignore = ["NOTE"]
values.Protein = { "Sl. pos" = "trace", 260385009 = "NEGATIVE", 2 = "2+" }
values.WBC = { Sheets = ">100" }
missing.WBC = ["NP"]
bands.Protein."mg/dL" = { "<15"="NEGATIVE", "15 to <30"="TRACE", "30-99"="1+", ">=100"="2+" }
absent.Mucus = { beside = "WBC", means = "none seen" }
"""


def mapper_of(text=ENTRIES):
    return Mapper("uti", ValueMapping.model_validate(tomllib.loads(text)), SCHEMA)


def mapped(code, *value):
    result = mapper_of().field_for([code]).map(ReportedValue(*value))
    return f"{result.text} {result.unit}".strip()


@pytest.mark.parametrize(
    ("code", "value", "expected"),
    [
        ("upro", ["SL.  POS"], "TRACE"),
        ("UPRO", ["", "", ("260385009",)], "NEGATIVE"),
        ("UPRO", ["Negative (qualifier value)", "", ("N", "260385009")], "NEGATIVE"),
        ("UPRO", ["neg", "", ("260385009",)], "NEGATIVE"),
        ("UPRO", ["2"], "2+"),
        ("UPRO", ["2", "mg/dL"], "NEGATIVE"),
        ("UPRO", ["30", "MG/DL"], "1+"),
        ("UPRO", ["29.9 mg/dL"], "TRACE"),
        ("UPRO", ["0.3", "g/L"], "1+"),
        ("UPRO", ["300", "mg/L"], "1+"),
        ("UPRO", ["<15", "mg/dL"], "NEGATIVE"),
        ("UPRO", [">=300", "mg/dL"], "2+"),
        ("UPRO", ["30-70", "mg/dL"], "1+"),
        ("UPRO", ["0"], "0"),
        ("UPRO", ["+1", "mg/dL"], "+1 mg/dL"),
        ("UPRO", ["2+", "mg/dL"], "2+ mg/dL"),
        ("5821-4", ["sheets"], ">100 /HPF"),
        ("WBC", ["NP"], ""),
        ("WBC", ["3", "/hpf"], "3 /hpf"),
    ],
)
def test_a_value_becomes_the_tasks_own(code, value, expected):
    assert mapped(code, *value) == expected


@pytest.mark.parametrize(
    ("code", "value", "reason"),
    [
        ("UPRO", ["<30", "mg/dL"], "one band"),
        ("UPRO", ["<=15", "mg/dL"], "one band"),
        ("UPRO", ["20-40", "mg/dL"], "one band"),
        ("UPRO", ["99.5", "mg/dL"], "one band"),
        ("UPRO", ["-999", "mg/dL"], "one band"),
        ("UPRO", ["30"], "one band"),
        ("UPRO", ["30", "mg/24h"], "one band"),
        ("UPRO", ["30 mg/L", "mg/dL"], "two units"),
        ("UPRO", ["2+", "", ("260385009",)], "differ in meaning"),
        ("UPRO", ["Sl. pos", "", ("260385009",)], "differ in meaning"),
        ("UPRO", ["", "", ("10828004",)], "a code with no text"),
        ("WBC", ["3"], "has no unit"),
    ],
)
def test_a_value_whose_meaning_is_open_is_refused(code, value, reason):
    with pytest.raises(Refusal, match=reason):
        mapped(code, *value)


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ('values.Colour = { a = "b" }', "has no field Colour"),
        ('values.Protein = { a = "3+" }', "'3\\+' is not one of"),
        ('values.WBC = { a = "lots" }', "not a number"),
        ('values.Mucus = { a = "FEW", A = "MANY" }', "two meanings"),
        ('values.Mucus = { a = "FEW" }\nvalues.mucus = { a = "MANY" }', "two ways"),
        ('values.Mucus = { "" = "FEW" }', "empty text"),
        ('bands.WBC.x = { 1 = "1" }', "no bands"),
        ('bands.Mucus.x = { "<=5" = "FEW", "5-9" = "MANY" }', "overlap"),
        ('bands.Mucus.x = { 1 = "FEW", 2 = "NONE SEEN", 3 = "MANY" }', "order"),
        ('bands.Mucus.x = { "9-5" = "FEW" }', "not a band"),
        ('absent.Mucus = { beside = "Mucus", means = "FEW" }', "always reports"),
        ('absent.Mucus = { beside = "Casts", means = "FEW" }', "always reports"),
    ],
)
def test_entries_are_checked_against_the_schema(entries, problem):
    with pytest.raises(InputError, match=problem):
        mapper_of(entries)


def panel(is_complete=True, **texts):
    tests = [([code], ReportedValue(text, "/HPF")) for code, text in texts.items()]
    return ReportedPanel(is_complete, tests)


def test_absence_has_a_meaning_only_where_the_examination_was_made_and_is_final():
    absent = mapper_of().absent_values
    assert absent([panel(UPRO="neg"), panel(WBC="2", NOTE="x")])["Mucus"].text == "NONE SEEN"
    for panels in (
        [panel(UPRO="neg")],
        [panel(False, WBC="2")],
        [panel(WBC="2"), panel(False)],
        [panel(WBC="not done")],
        [panel(WBC="NP")],
        [panel(WBC="2", Mucus="")],
        [panel(WBC="2", UMUC="MANY")],
    ):
        assert absent(panels) == {}


def test_a_draft_counts_what_is_unmapped_and_loads_only_once_it_is_filled_in(tmp_path):
    unmapped = Unmapped("uti", mapper_of(""))
    odd = 'Sl. "pos"\n[x]'
    for code, *value in [
        *[("UPRO", "neg")] * 2,
        ("Protein", odd),
        ("Protein", "neg"),
        ("Protein", ">= 30 mg/dL"),
        ("Mucus", "Present", "", ("52101004",)),
        ("WBC", "3"),
        ("WBC", "3", "/uL"),
    ]:
        unmapped.add_result([code], ReportedValue(*value))
    unmapped.add_absence("Mucus")
    draft = "\n".join(["format_version = 1", *unmapped.draft()])
    assert 'UPRO = "?"  # 2 times' in draft
    assert unmapped.unconvertible == {("WBC", "/uL"): 1}
    file = tmp_path / "values.toml"
    for answer in "WBC", "NONE SEEN", "1+", "Protein", "/HPF", "FEW", "TRACE":
        file.write_text(draft)
        with pytest.raises(InputError, match="is a draft"):
            load_mapping(file)
        draft = draft.replace('"?"', f'"{answer}"', 1)
    file.write_text(draft)
    mapper = Mapper("uti", load_mapping(file).tasks["uti"], SCHEMA)
    assert mapper.field_for(["UPRO"]).map(ReportedValue(odd)).text == "TRACE"
    assert mapper.field_for(["UPRO"]).map(ReportedValue("45", "mg/dL")).text == "1+"


def test_a_file_states_its_format_version(tmp_path):
    for text in "", "format_version = 2":
        (tmp_path / "values.toml").write_text(text)
        with pytest.raises(InputError, match="format_version"):
            load_mapping(tmp_path / "values.toml")
