"""Finds the words in columns of numbers that labwatt does not know, such as "não realizado".

Such a word usually means "not done", but it may mean 0 or "too many", so only the user can say.
Training stops once for all of them, and drafts the schema file that would let it go on.
"""

import tempfile
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.names import listed, quoted
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.lab.words import scale_with_all, word_key
from labwatt.training.schema.schema_file import FieldEdits, SchemaEdits, dump_edits
from labwatt.training.schema.survey import Survey

# The draft lists everything. The message does too, unless that would fill a screen.
_MOST_LISTED = 40
_DRAFT_GUIDE = """\
# A draft for `--schema`. It reads the words below as "no result": check that each means that.
# If one stands for a number, take it out of `missing` and write, say, `numbers = { "absent" = 0 }`.
# If one is a slip, correct the cell instead.
#
"""


class UnknownWordsError(InputError):
    """Columns of numbers hold unknown words. `schema_file` is a draft that reads them as gaps."""

    def __init__(self, message: str, schema_file: Path) -> None:
        super().__init__(message, schema_file)
        self.message = message
        self.schema_file = schema_file

    def __str__(self) -> str:
        return self.message


def check_words(columns: Sequence[tuple[Field, Survey]], edits: SchemaEdits, source: str) -> None:
    """Raises `UnknownWordsError` if any field of numbers has a word that cannot be read.

    The draft keeps all that `edits` say. `source` is the table's name, for the message.
    """
    found = {field.name: _words_among_numbers(field, survey) for field, survey in columns}
    keys: set[str] = set()
    for words in found.values():
        keys.update(map(word_key, words))
    if not keys:
        return
    for field, survey in columns:
        stated = edits.fields.get(field.name, FieldEdits())
        if field.kind == "category" and not (stated.kind or stated.words):
            found[field.name] = _words_that_make_a_category(survey, keys)
    found = {name: words for name, words in found.items() if words}

    # A new file in the temporary folder can replace nothing, and a data frame has no folder.
    with tempfile.NamedTemporaryFile(
        prefix="labwatt-schema-", suffix=".toml", delete=False
    ) as file:
        file.write(_draft(found, edits).encode())
    raise UnknownWordsError(
        f"{source} has words that labwatt does not know among its results ({_summary(found)}): "
        f'check the draft that reads them as "no result", and add --schema {file.name}',
        Path(file.name),
    )


def _words_among_numbers(field: Field, survey: Survey) -> Counter[str]:
    """Counts the unreadable words of a field of numbers."""
    if field.kind != "number":
        return Counter()
    reader, words = FieldReader(field), Counter[str]()
    for text, count in survey.results.items():
        # A damaged number, a date and a spreadsheet's error such as #REF! need their own advice.
        if text in survey.numbers or text.startswith("#") or any(map(str.isdigit, text)):
            continue
        try:
            reader.read(text)
        except Refusal:
            words[text] = count
    return words


def _words_that_make_a_category(survey: Survey, keys: Collection[str]) -> Counter[str]:
    """Counts the words with these keys, if the column holds numbers or a scale but for them."""
    words, others = Counter[str](), []
    for text, count in survey.results.items():
        if word_key(text) in keys:
            words[text] = count
        else:
            others.append(text)
    other_keys = set(map(word_key, others))
    scale = scale_with_all(other_keys)
    # If the scale's lowest level never occurs, the word is likelier to be its name.
    is_whole_scale = scale is not None and 0 in scale.levels_among(other_keys)
    are_numbers = bool(others) and all(text in survey.numbers for text in others)
    return words if is_whole_scale or are_numbers else Counter()


def _summary(found: dict[str, Counter[str]]) -> str:
    fields_by_word: dict[str, list[str]] = {}
    for name, words in found.items():
        for word in words:
            fields_by_word.setdefault(word, []).append(name)
    parts = [
        f"{quoted(word)} in {listed(names, _MOST_LISTED)}" for word, names in fields_by_word.items()
    ]
    if len(parts) > _MOST_LISTED:
        parts[_MOST_LISTED:] = [f"and {len(parts) - _MOST_LISTED:,} more"]
    return "; ".join(parts)


def _draft(found: dict[str, Counter[str]], edits: SchemaEdits) -> str:
    fields, comments = dict(edits.fields), []
    for name, words in found.items():
        stated = fields.get(name, FieldEdits())
        fields[name] = stated.model_copy(update={"missing": (*stated.missing, *words)})
        for word, count in words.items():
            comments.append(f"#   {quoted(name)} is {quoted(word)} in {count:,} of its cells.\n")
    drafted = edits.model_copy(update={"fields": fields})
    return f"{_DRAFT_GUIDE}{''.join(comments)}\n{dump_edits(drafted)}"
