import inspect
from pathlib import Path

import pytest
from pydantic import Field

from labwatt import InputError
from labwatt.core.keywords import Names, keywords_of, with_keywords
from labwatt.core.record import Record


class Brewing(Record, title="Brewing"):
    cups: int = Field(gt=0, description="How many cups.")
    leaves: Names = Field((), description="Which leaves.")
    pot: str = Field("brown", description="Which pot.", json_schema_extra={"env": "TEA_POT"})


@with_keywords
def brew(recipe: Path | None, brewing: Brewing) -> Brewing:
    """Makes tea."""
    if recipe:
        recipe.read_text()
    return brewing


def test_a_records_fields_are_keywords_that_help_shows():
    assert list(inspect.signature(brew).parameters) == ["recipe", "cups", "leaves", "pot"]
    assert "cups: How many cups." in brew.__doc__
    brewing = brew(None, cups=2)
    assert brewing == Brewing(cups=2) == brew(None, **keywords_of(brewing))


@pytest.mark.parametrize(
    ("given", "names"),
    [("a, b,", ("a", "b")), (["a,b", "c"], ("a,b", "c")), ([2, 3], ("2", "3")), (1, ("1",))],
)
def test_names_are_a_list_or_one_text(given, names):
    assert brew(None, cups=1, leaves=given).leaves == names


def test_the_environment_sets_only_what_was_not_given(monkeypatch):
    monkeypatch.setenv("TEA_POT", "blue")
    assert (brew(None, cups=1).pot, brew(None, cups=1, pot="red").pot) == ("blue", "red")


@pytest.mark.parametrize(
    ("recipe", "keywords", "message"),
    [
        (None, {"cup": 1}, "no option 'cup': did you mean 'cups'"),
        (None, {"cups": 0}, "cups: Input should be greater than 0"),
        (None, {}, "missing a required .*'cups'"),
        (Path("no-such-recipe"), {"cups": 1}, "Cannot use no-such-recipe"),
    ],
)
def test_a_mistake_is_an_input_error(recipe, keywords, message):
    with pytest.raises(InputError, match=message):
        brew(recipe, **keywords)
