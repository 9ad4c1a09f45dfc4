"""Reads a labelled table so that its fields are the very columns that a user's model takes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import open_specimens
from labwatt.lab.headings import position_named
from labwatt.lab.names import fold, listed, quoted, split_unit
from labwatt.lab.schema import Kind
from labwatt.lab.words import DASHES, GRADES, NO_RESULT, scale_with_all, word_key
from labwatt.training.imported.cells import TRUTH_NUMBERS, LabelledCells, Vocabulary, word_of
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.user_model import ModelInput, UserModel
from labwatt.training.schema.schema_file import FieldEdits, SchemaEdits

_NOT_ALPHANUMERIC = re.compile(r"[^A-Za-z0-9]+")


@dataclass(frozen=True)
class MatchedTable:
    """A labelled table whose columns have been matched with a model's inputs."""

    cells: LabelledCells
    # The name of each input's field. An input that the model drops has none.
    field_names: list[str | None]
    # What the user's schema file says, with a field added for each of the model's inputs.
    edits: SchemaEdits
    # For each field of words that the model takes as numbers, the number that each word stands for.
    codes_by_field: dict[str, dict[str, float]]

    @property
    def own_edits(self) -> SchemaEdits:
        """The edits without the fields that the model does not take. The rest keep their order."""
        taken = set(self.field_names)
        fields = {name: field for name, field in self.edits.fields.items() if name in taken}
        return self.edits.model_copy(update={"fields": fields})


def match_table(
    model: UserModel,
    options: OwnModelOptions,
    source: TableSource,
    files: FileOptions,
    target: str,
    edits: SchemaEdits,
) -> MatchedTable:
    """Finds each input's column, and gives each field of words the model's own categories."""
    file = open_specimens(source, files, edits.names_by_key(), target=target)
    sheet = file.sheet
    columns = _columns_of(model, options.fields, sheet)
    expected = [sheet.column(name) for name in options.expect]
    used = [column for column in columns if column is not None]
    cells = LabelledCells.read(source, file, [*used, *expected])

    name_by_column = _field_names(sheet, edits)
    fields, codes_by_field = dict(edits.fields), {}
    for index, (given, column) in enumerate(zip(model.inputs, columns, strict=True)):
        if column is None:
            continue
        name, texts = name_by_column[column], sorted(set(cells.texts_by_column[column].texts))
        stated = fields.get(name, FieldEdits())
        if not (given.affects_answers or given.takes_words) and _is_empty(texts):
            columns[index] = None
            continue
        if given.takes_words:
            fields[name] = _with_words(
                stated, given, Vocabulary(given, stated, source), texts, name
            )
        elif _is_coded(stated, texts):
            # As a field of numbers, it would take a caller's `2` or `3+` for one of the codes.
            codes_by_field[name] = stated.numbers
            fields[name] = _as_words(stated, stated.numbers).model_copy(update={"numbers": {}})
        else:
            fields[name] = _with_truth_values(stated, texts)
    names = [None if column is None else name_by_column[column] for column in columns]
    return MatchedTable(cells, names, edits.model_copy(update={"fields": fields}), codes_by_field)


def _is_coded(stated: FieldEdits, texts: Sequence[str]) -> bool:
    """Says whether the schema file gives a number for every result in a column."""
    explained = set(map(word_key, [*stated.numbers, *stated.synonyms, *stated.missing]))
    others = [text for text in texts if word_key(text) not in explained]
    return bool(stated.numbers) and stated.kind != "number" and _is_empty(others)


def _is_empty(texts: Sequence[str]) -> bool:
    return all(fold(text) in NO_RESULT | DASHES for text in texts)


def _columns_of(model: UserModel, stated: Sequence[str], sheet: Sheet) -> list[int | None]:
    own_names = [given.name for given in model.inputs if given.name is not None]
    count = len(model.inputs)
    if not stated and len(own_names) < count:
        raise InputError(
            f"The model takes {count:,} columns and does not name them: give them in its order "
            f"with --fields A,B, from {listed(filter(None, sheet.header), 30)}."
        )
    if stated and len(stated) != count:
        raise InputError(
            f"The model takes {count:,} columns, and --fields names {len(stated):,}: "
            "name each one, in the model's order."
        )
    for name, own_name in zip(stated, own_names, strict=False):
        if fold(name) != fold(own_name) and fold(name) in map(fold, own_names):
            raise InputError(
                f"--fields has {quoted(name)} where the model has {quoted(own_name)}: "
                "leave --fields out, or follow the model's order."
            )
    columns: list[int | None] = []
    for given, name in zip(model.inputs, stated or own_names, strict=True):
        columns.append(
            _column_named(name, sheet, is_stated=bool(stated)) if given.is_used else None
        )
    for column, uses in Counter(columns).items():
        if column is not None and uses > 1:
            heading = quoted(sheet.header[column])
            raise InputError(f"{heading} would fill two of the model's inputs: correct --fields.")
    return columns


def _column_named(name: str, sheet: Sheet, *, is_stated: bool) -> int:
    if is_stated or sheet.find(name) is not None:
        return sheet.column(name)
    # Converters replace the characters that a name in a graph cannot have.
    keys = [_NOT_ALPHANUMERIC.sub("", heading).lower() for heading in sheet.header]
    key = _NOT_ALPHANUMERIC.sub("", name).lower()
    if key and keys.count(key) == 1:
        return keys.index(key)
    raise InputError(
        f"The model takes {quoted(name)}, which {sheet.name} does not have: give the table as the "
        "model takes it, or name its columns in the model's order with --fields A,B."
    )


def _field_names(sheet: Sheet, edits: SchemaEdits) -> list[str]:
    """Names each column as training would, unless the schema file has a name for it."""
    stated = list(edits.fields)
    positions = {key: stated.index(name) for key, name in edits.names_by_key().items()}
    uses = Counter(fold(split_unit(heading)[0]) for heading in sheet.header)
    names = []
    for heading in sheet.header:
        name, position = split_unit(heading)[0], position_named(heading, positions)
        if position is not None:
            names.append(stated[position])
        else:
            names.append(name if uses[fold(name)] == 1 else heading)
    return names


def _with_words(
    stated: FieldEdits, given: ModelInput, vocabulary: Vocabulary, texts: Sequence[str], name: str
) -> FieldEdits:
    """The field's words are the model's categories, and then any others that the table has."""
    word_by_key: dict[str, str] = {}
    for word in map(word_of, given.categories):
        if word and word_key(word) in word_by_key:
            raise InputError(
                f"In {quoted(name)}, the model tells {quoted(word_by_key[word_key(word)])} from "
                f"{quoted(word)}, which a server reads as one word: train it with one spelling."
            )
        if word:
            word_by_key[word_key(word)] = word
    missing = list(stated.missing)
    for text in filter(None, texts):
        value = vocabulary.value_of(text)
        if value is not None:
            word = word_of(value)
            word_by_key.setdefault(word_key(word), word)
        elif text not in missing and word_key(text) not in word_by_key:
            missing.append(text)
    return _as_words(stated.model_copy(update={"missing": tuple(missing)}), word_by_key.values())


def _as_words(stated: FieldEdits, words: Collection[str]) -> FieldEdits:
    """Gives a field these words, with the kind and the order that training would give them.

    Trained models beside the user's then still know which grade is the higher, and packed
    specimens mean the same to a trained version as to an imported one.
    """
    word_by_key = {word_key(word): word for word in words}
    keys = sorted(word_by_key)
    kind: Kind = "category"
    scale = scale_with_all(keys)
    if set(map(word_key, stated.words)) == set(keys):
        keys, kind = list(map(word_key, stated.words)), stated.kind or kind
    elif scale and len({scale.level_of[key] for key in keys}) == len(keys):
        keys.sort(key=scale.level_of.__getitem__)
        kind = "grade" if scale in GRADES else "category"
    return stated.model_copy(update={"kind": kind, "words": tuple(map(word_by_key.get, keys))})


def _with_truth_values(stated: FieldEdits, texts: Sequence[str]) -> FieldEdits:
    """Every library reads True and False as 1 and 0."""
    keys = set(map(word_key, texts)) - {""}
    if keys and keys <= TRUTH_NUMBERS.keys() and not stated.numbers:
        return stated.model_copy(update={"numbers": TRUTH_NUMBERS})
    return stated
