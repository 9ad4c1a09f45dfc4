"""What training makes of a column's texts."""

import itertools

import numpy as np
import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.lab.field_reader import FieldReader
from labwatt.training.schema.learning import learn_dataset
from tests.support.series import write_csv

ROWS = 60
NUMBERS = [f"{3 + step * 1.7:.1f}" for step in range(20)]


def learn(folder, columns, schema=None):
    """Each column repeats its texts. `schema` is a file's text, or its path."""
    columns = columns | {"Outcome": ["negative", "positive"]}
    rows = itertools.islice(zip(*map(itertools.cycle, columns.values()), strict=False), ROWS)
    path = write_csv(folder / "train.csv", [list(columns), *rows])
    if isinstance(schema, str):
        (folder / "schema.toml").write_text(schema)
        schema = folder / "schema.toml"
    return learn_dataset(path, FileOptions(), target="Outcome", schema_file=schema).dataset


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
