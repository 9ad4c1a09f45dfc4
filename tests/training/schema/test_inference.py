"""What training makes of a column's texts."""

import itertools
import tempfile

import numpy as np
import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.guard.table import TableGuard
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.schema.schema_file import dump_schema
from labwatt.training.schema.unknown_words import UnknownWordsError
from tests.support.series import write_csv

ROWS = 60
NUMBERS = [f"{3 + step * 1.7:.1f}" for step in range(20)]


def learn(folder, columns, schema=None, rows=ROWS, **options):
    """Each column repeats its texts. `schema` is a file's text, or its path."""
    columns = columns | {"Outcome": ["negative", "positive"]}
    cells = itertools.islice(zip(*map(itertools.cycle, columns.values()), strict=False), rows)
    path = write_csv(folder / "train.csv", [list(columns), *cells])
    if isinstance(schema, str):
        (folder / "schema.toml").write_text(schema)
        schema = folder / "schema.toml"
    learned = learn_dataset(path, FileOptions(), target="Outcome", schema_file=schema, **options)
    return learned.dataset


def flagged(low, high):
    return [f"{NUMBERS[0]}{low}", *NUMBERS[1:8], *(f"{text}{high}" for text in NUMBERS[8:])]


@pytest.mark.parametrize(
    ("heading", "low", "high"),
    [("CRP (mg/L)", "", " H"), ("CRP", "L", "H"), ("Marker", " L", " H"), ("Marker", "*", " (H)")],
)
def test_flagged_numbers_train_like_plain_ones(tmp_path, heading, low, high):
    plain = learn(tmp_path, {heading: NUMBERS})
    data = learn(tmp_path, {heading: flagged(low, high)})
    assert data.schema.hash == plain.schema.hash
    np.testing.assert_array_equal(data.features, plain.features)


def test_a_letter_that_may_be_a_unit_stops_training_until_the_schema_settles_it(tmp_path):
    columns = {"Output (mL)": flagged(" L", "")}
    with pytest.raises(InputError, match=r"line 2.*flag or be in litres.*has_flags = true"):
        learn(tmp_path, columns)
    assert learn(tmp_path, columns, "[fields.Output]\nhas_flags = true").features[0, 0] == 3


@pytest.mark.parametrize("texts", [["1 low", "2 high"], ["24H", "48H"], ["neg", "pos A", "pos B"]])
def test_letters_in_a_few_codes_stay_part_of_them(tmp_path, texts):
    (field,) = learn(tmp_path, {"Result": texts}).schema.fields
    assert (field.kind, list(field.words)) == ("category", texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["negative", "scanty", "1+", "2+", "3+"],
        ["normal", "1+", "2+"],
        ["no", "+", "++"],
        ["neg", "+"],
        ["-", "+", "++"],
        ["neg", "trace A", "2+ (A)", "3+*"],
        ["negative", "scanty", "moderate"],
    ],
)
def test_grades_are_put_in_order(tmp_path, texts):
    data = learn(tmp_path, {"Result": texts})
    assert data.schema.fields[0].kind == "grade"
    assert (np.diff(data.features[: len(texts), 0]) > 0).all()


@pytest.mark.parametrize(
    ("texts", "same"),
    [
        (["neg", "pos"], ("+", "pos")),
        (["neg", "pos", "pos", "+"], ("+", "pos")),
        (["neg", "pos", "+", "+"], ("+", "pos")),
        (["neg", "neg", "normal", "1+"], ("normal", "neg")),
    ],
)
def test_spellings_of_one_level_are_one_value(tmp_path, texts, same):
    reader = FieldReader(learn(tmp_path, {"Result": texts}).schema.fields[0])
    assert reader.read(same[0]) == reader.read(same[1])


def export(not_done, pending):
    return {
        "Urea (mg/dL)": [*NUMBERS, not_done, pending],
        "pH": ["5", "6", "6.5", *[not_done] * 4],
        "Blood": ["neg", "1+", "2+", not_done, "neg"],
        "Ward": ["North", "South", "East"],
        "Rare test": [f"{row / 7:.2f}" if row % 5 == 0 else not_done for row in range(599)],
    }


@pytest.fixture
def drafts(tmp_path, monkeypatch):
    (folder := tmp_path / "drafts").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_unknown_words_are_named_together_with_a_draft_that_reads_them(tmp_path, drafts, capsys):
    own_schema = '[fields.Urea]\ncodes = ["UR"]\nmissing = ["-9"]\n'
    columns = export("Não Realizado", 'em "análise"')
    with pytest.raises(UnknownWordsError) as raised:
        learn(tmp_path, columns, own_schema, rows=600)
    message, draft = str(raised.value), raised.value.schema_file
    assert "'Não Realizado' in 'Urea', 'pH', 'Blood', 'Rare test'" in message
    assert "'em \"análise\"' in 'Urea'" in message
    assert message.endswith(f"--schema {draft}")
    assert capsys.readouterr() == ("", "")
    assert (tmp_path / "schema.toml").read_text() == own_schema

    data = learn(tmp_path, columns, draft, rows=600)
    clean = learn(tmp_path, export("", ""), rows=600)
    assert data.schema.hash == clean.schema.hash
    np.testing.assert_array_equal(data.features, clean.features)
    assert data.schema.fields[0].codes == ("UR",)
    assert "-9" in data.schema.fields[0].missing


def test_a_second_draft_leaves_the_first_as_the_user_edited_it(tmp_path, drafts):
    for _ in range(2):
        with pytest.raises(UnknownWordsError) as raised:
            learn(tmp_path, {"Urea": [*NUMBERS, "ausente"]})
        raised.value.schema_file.write_text("# Checked.")
    assert [path.read_text() for path in drafts.iterdir()] == ["# Checked."] * 2


def test_a_word_that_may_be_the_lowest_grade_is_not_drafted_as_a_gap(tmp_path, drafts):
    with pytest.raises(UnknownWordsError) as raised:
        learn(tmp_path, {"Casts": [*NUMBERS, "ausente"], "Blood": ["ausente", "1+", "2+"]})
    assert "Blood" not in raised.value.schema_file.read_text()


def test_a_draft_fits_a_field_whose_namesake_is_dropped(tmp_path, drafts):
    columns = {"Neutrophils (%)": NUMBERS, "Neutrophils (10*9/L)": [*NUMBERS, "fehlt"]}
    with pytest.raises(UnknownWordsError) as raised:
        learn(tmp_path, columns, drop=["Neutrophils (%)"])
    data = learn(tmp_path, columns, raised.value.schema_file, drop=["Neutrophils (%)"])
    assert [field.unit for field in data.schema.fields] == ["10*9/L"]


THREE = {"A": NUMBERS, "B": NUMBERS[3:], "C": ["red", "green", "blue"]}


@pytest.mark.parametrize(
    "schema",
    [
        "[fields.B]\nrequired = false",
        '[fields.C]\nkind = "category"\nwords = ["blue", "green", "red"]',
        "[fields.C]\n[fields.B]\n[fields.A]\n",
    ],
)
def test_amending_fields_leaves_their_order(tmp_path, schema):
    assert learn(tmp_path, THREE, schema).schema.hash == learn(tmp_path, THREE).schema.hash


def test_a_versions_schema_file_keeps_its_order_when_the_columns_move(tmp_path):
    first = learn(tmp_path, THREE).schema
    moved = dict(reversed(THREE.items()))
    assert learn(tmp_path, moved, dump_schema(first).decode()).schema.hash == first.hash


def test_a_field_may_not_be_named_for_another_unit_than_its_own(tmp_path):
    with pytest.raises(InputError, match="a name without the other unit"):
        learn(tmp_path, {"CRP (mg/L)": NUMBERS}, '[fields."CRP (mg/L)"]\nunit = "mg/dL"')


def test_a_date_that_excel_made_of_a_range_is_refused_by_the_stored_schema(tmp_path):
    columns = {"WBC (/uL)": ["0-2", "1-3", "10-15", "25-50"]}
    stored = dump_schema(learn(tmp_path, columns).schema).decode()
    assert "plausible_max =" not in stored
    guard = TableGuard(learn(tmp_path, columns, stored).schema)
    assert list(guard.check(np.float32([[500], [45294]])).refusals) == [1]


def test_a_column_is_described_by_its_bounds_as_they_were_written(tmp_path):
    learn(tmp_path, {"Casts (/HPF)": ["<1", "5", "20", ">50"]})
    notes = learn_dataset(tmp_path / "train.csv", FileOptions(), target="Outcome").columns
    assert notes[0].detail == "<1 to >50 /HPF"
