"""Says what a user's model is given for each value of each field, and for a gap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Floats32, Matrix
from labwatt.core.errors import InputError
from labwatt.files.dataset import Dataset
from labwatt.lab.field_reader import position_among
from labwatt.lab.headings import headings_by_field
from labwatt.lab.names import listed, quoted, split_unit
from labwatt.lab.schema import Field
from labwatt.lab.words import word_key
from labwatt.training.imported.cells import DOUBTFUL, LabelledCells, Vocabulary, number_in
from labwatt.training.imported.columns import as_written, objects
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.reading import MatchedTable
from labwatt.training.imported.user_model import GAP_WORDS, ModelInput, UserModel
from labwatt.training.schema.schema_file import FieldEdits

_ROWS_PROBED = 8


@dataclass(frozen=True)
class Feed:
    """How one of a model's inputs is filled from one field."""

    given: ModelInput
    field: Field
    # The field's column in the feature matrix.
    position: int
    stated: FieldEdits
    # The model's own value for each of the field's words.
    values: tuple[Any, ...]
    # Whether the user's code had these numbers as float32.
    is_single: bool
    # What the model is given for a gap. If it takes none, this is an ordinary value, which only
    # keeps the graph's output finite: the guard refuses such a specimen.
    gap: Any
    takes_gaps: bool = True

    @property
    def may_be_missing(self) -> bool:
        """Whether the guard might admit a gap. It requires a field that the table always has."""
        return self.field.missing_rate > 0 or self.stated.required is False

    def served(self, numbers: Floats32) -> NDArray[Any]:
        """Returns what the graph gives the model for these entries of the feature matrix."""
        gaps = np.isnan(numbers)
        if self.values:
            positions = np.where(gaps, len(self.values), numbers).astype(int)
            values = objects([*self.values, self.gap])[positions]
            return np.asarray(values, object if self.given.takes_words else float)
        if self.is_single:
            return np.where(gaps, np.float32(self.gap), numbers)
        return np.where(gaps, self.gap, as_written(numbers))


# There is one entry for each of a model's inputs, which is None if the model drops that input.
Feeds = Sequence[Feed | None]


def feeds_of(
    model: UserModel, matched: MatchedTable, data: Dataset, options: OwnModelOptions
) -> tuple[Feeds, list[str]]:
    """Returns each input's feed, with notices. Raises `InputError` where it would have to guess."""
    cells = matched.cells.on_lines(data.lines)
    positions = {field.name: position for position, field in enumerate(data.schema.fields)}
    columns = _columns_by_position(cells, data)
    feeds: list[Feed | None] = []
    notices: list[str] = []
    for given, name in zip(model.inputs, matched.field_names, strict=True):
        if name is None:
            feeds.append(None)
            continue
        if name not in positions:
            raise InputError(
                f"The model takes {quoted(name)}, which here is the outcome, an id or a column to "
                "leave out: check --fields, and the options that name that column."
            )
        position, stated = positions[name], matched.edits.fields[name]
        field, column = data.schema.fields[position], columns[position]
        if field.missing_rate == 1:
            raise InputError(
                f"The model takes {quoted(name)}, which has no values in the labelled rows: "
                "give a table with some, so that what is usual can be learned."
            )
        feed = Feed(given, field, position, stated, (), cells.is_single(column), given.gap)
        if given.takes_words:
            feeds.append(_feed_of_words(feed, cells, column, options, notices))
        elif name in matched.codes_by_field:
            feeds.append(_feed_of_codes(feed, matched.codes_by_field[name]))
        else:
            feeds.append(_feed_of_numbers(feed, cells, column, options))
    return _with_gaps_tried(model, feeds, data.features, options), notices


def own_arrays(
    feeds: Feeds, cells: LabelledCells, data: Dataset, options: OwnModelOptions
) -> list[NDArray[Any]]:
    """Returns what the user's own code would give the model for the rows of `data`.

    `cells` has the same rows. Raises `InputError` for a cell of which only the user knows that.
    """
    columns = _columns_by_position(cells, data)
    arrays = served_arrays(feeds, data.features)
    for index, feed in enumerate(feeds):
        if feed is None or feed.position not in columns:
            continue
        texts = cells.texts_by_column[columns[feed.position]]
        if feed.given.takes_words:
            values = map(Vocabulary(feed.given, feed.stated, cells.source).value_of, texts.texts)
            words = objects([feed.gap if value is None else value for value in values])
            arrays[index] = words[texts.codes]
        elif not feed.values:
            arrays[index] = _own_numbers(
                feed, cells, columns[feed.position], arrays[index], options
            )
    return arrays


def served_arrays(feeds: Feeds, features: Matrix) -> list[NDArray[Any]]:
    """Returns what the graph gives the model for these rows."""
    unused = np.zeros(len(features))
    return [feed.served(features[:, feed.position]) if feed else unused for feed in feeds]


def can_score(feeds: Feeds, features: Matrix) -> Flags:
    """Marks the rows that have every field in which the model takes no gap."""
    needed = [feed.position for feed in feeds if feed and not feed.takes_gaps]
    return np.asarray(~np.isnan(features[:, needed]).any(axis=1))


def _columns_by_position(cells: LabelledCells, data: Dataset) -> dict[int, int]:
    columns = {}
    for position, found in headings_by_field(cells.file.sheet.header, data.schema).items():
        for column in set(found) & cells.texts_by_column.keys():
            columns[position] = column
    return columns


def _feed_of_words(
    feed: Feed, cells: LabelledCells, column: int, options: OwnModelOptions, notices: list[str]
) -> Feed:
    vocabulary = Vocabulary(feed.given, FieldEdits(), cells.source)
    name, known = quoted(feed.field.name), vocabulary.known
    unknown = [word for word in feed.field.words if word not in known]
    if known and unknown:
        values = map(
            Vocabulary(feed.given, feed.stated, cells.source).value_of, _texts(cells, column)
        )
        if set(values).isdisjoint(known.values()):
            raise InputError(
                f"{name} has {listed(unknown, 4)}, but the model knows only {listed(known, 4)}: "
                "check the column, or give the field `synonyms` in a --schema file."
            )
        if not options.expect:
            _check_spellings(name, unknown, list(known))
        notices.append(
            f"The model does not know {listed(unknown)} in {name}, and answers as it does for any "
            "unknown word. A --schema file can give the field `synonyms`."
        )
    gap = next((word for word in GAP_WORDS if word in feed.given.categories), feed.gap)
    return replace(feed, values=tuple(map(vocabulary.value_of, feed.field.words)), gap=gap)


def _check_spellings(name: str, unknown: Sequence[str], known: Sequence[str]) -> None:
    """Stops at a word such as `++`, which the model would not take for the `2+` that it knows."""
    for word in unknown:
        position = position_among(word, known)
        if position is not None:
            raise InputError(
                f"{name} has {quoted(word)}, which the model knows only as "
                f'{quoted(known[position])}: give the field `synonyms = {{ "{word}" = '
                f'"{known[position]}" }}` in a --schema file, or add --expect to prove that the '
                "model was given an unknown word."
            )


def _feed_of_codes(feed: Feed, codes: dict[str, float]) -> Feed:
    """Returns the feed of a field of words, each of which the model takes as a number."""
    code_by_key = {word_key(word): code for word, code in codes.items()}
    values = tuple(code_by_key[word_key(word)] for word in feed.field.words)
    return replace(feed, values=values, stated=feed.stated.model_copy(update={"numbers": codes}))


def _feed_of_numbers(
    feed: Feed, cells: LabelledCells, column: int, options: OwnModelOptions
) -> Feed:
    field, texts = feed.field, _texts(cells, column)
    numbers = np.array([number_in(text, feed.stated, cells.file.sheet.decimal) for text in texts])
    if field.kind != "number":
        words = [text for text, number in zip(texts, numbers, strict=True) if number == DOUBTFUL]
        example = ", ".join(f'"{word}" = N' for word in (words or field.words)[:2])
        raise InputError(
            f"The model takes a number for {quoted(field.name)}, which has words: say which number "
            f"each stands for, with `numbers = {{ {example} }}` for that field in a --schema file."
        )
    if feed.given.takes_codes and feed.given.affects_answers and not options.expect:
        example = ", ".join(f'"{text}" = N' for text in sorted(filter(None, texts))[:2])
        raise InputError(
            f"The model takes {quoted(field.name)} as the codes of categories, and does not store "
            f"which has which: say so with `numbers = {{ {example} }}` for that field in a "
            "--schema file, or add --expect to prove that the table holds the codes."
        )
    codes = [code for code in field.no_result_codes if code in numbers]
    if not codes or options.not_done == "gap" or codes == [feed.given.number_for_gap]:
        return feed
    if not (options.not_done or options.expect):
        raise InputError(
            f"{quoted(field.name)} has {codes[0]:g} where it was not done: add --not-done gap if "
            "the model takes that for a gap or was given one instead, or --not-done number if it "
            "was given that number like any other."
        )
    if len(codes) > 1 or np.isnan(numbers).any():
        return feed
    # The guard counts the code as a gap, and the graph puts it back for the model.
    return replace(feed, gap=codes[0], given=replace(feed.given, provides_for_gaps=True))


def _texts(cells: LabelledCells, column: int) -> list[str]:
    """Returns the different texts that the rows have in a column."""
    own = cells.texts_by_column[column]
    return [own.texts[code] for code in np.unique(own.codes)]


def _own_numbers(
    feed: Feed, cells: LabelledCells, column: int, served: NDArray[Any], options: OwnModelOptions
) -> NDArray[Any]:
    sheet, texts = cells.file.sheet, cells.texts_by_column[column]
    distinct = np.array([number_in(text, feed.stated, sheet.decimal) for text in texts.texts])
    numbers = distinct[texts.codes].astype(served.dtype)
    is_code = np.isin(numbers, feed.field.no_result_codes)
    numbers[np.isnan(numbers) | (is_code & (options.not_done == "gap"))] = feed.gap
    is_changed = ~np.isclose(numbers, served, rtol=1e-6, atol=0, equal_nan=True) & ~is_code
    # Whoever states a field's unit says that the model takes that unit.
    if feed.stated.unit and feed.stated.unit != split_unit(sheet.header[column])[1]:
        numbers = np.where(is_changed & (numbers != DOUBTFUL), served, numbers)
        is_changed &= numbers == DOUBTFUL
    if is_changed.any() and not options.expect:
        row = int(is_changed.argmax())
        raise InputError(
            f"{cells.place(row)}: {quoted(feed.field.name)} is {quoted(texts[row])}, which labwatt "
            f"reads as {served[row]:g}, but your own code may not have: write the number that the "
            "model was given, give the field `numbers`, `missing` or `unit` in a --schema file, "
            "or add --expect to prove the reading."
        )
    return np.where(is_changed, served, numbers)


def _with_gaps_tried(
    model: UserModel, feeds: list[Feed | None], features: Matrix, options: OwnModelOptions
) -> Feeds:
    """Tries the model on gaps, and notes in each feed whether its input can have one."""
    filled = [feed and replace(feed, gap=_usual_value(feed), takes_gaps=False) for feed in feeds]
    rows = features[:: max(len(features) // _ROWS_PROBED, 1)]
    complete = served_arrays(filled, rows)

    def survives(blanked: Sequence[int]) -> bool:
        arrays = list(complete)
        for index in blanked:
            arrays[index] = served_arrays([feeds[index]], np.full_like(rows, np.nan))[0]
        try:
            return bool(np.isfinite(model.predict(arrays)).all())
        except Exception:  # Each library refuses a gap in its own way.
            return False

    # Most models take gaps everywhere or nowhere, and most fields of a wide table never have one.
    candidates = [
        index for index, feed in enumerate(feeds) if feed and _may_take_gaps(feed, options)
    ]
    if not survives(candidates):
        wanted = {index for index, feed in enumerate(feeds) if feed and feed.may_be_missing}
        candidates = [index for index in candidates if index in wanted and survives([index])]
    for index in candidates:
        filled[index] = feeds[index]
    for feed in filled:
        if feed and feed.stated.required is False and not feed.takes_gaps:
            raise InputError(
                f"Nothing shows that the model can take a gap in {quoted(feed.field.name)}: remove "
                "`required = false` from the schema file, or prove it with --expect on such rows."
            )
    return filled


def _may_take_gaps(feed: Feed, options: OwnModelOptions) -> bool:
    """Where a graph does not show it, the user's own scores for rows with gaps can."""
    is_claimed = feed.stated.required is False and feed.field.missing_rate > 0
    return feed.given.provides_for_gaps or (is_claimed and bool(options.expect))


def _usual_value(feed: Feed) -> Any:
    if feed.values:
        return feed.values[0]
    median = feed.field.spread.median if feed.field.spread else math.nan
    return 0.0 if math.isnan(median) else float(as_written([median])[0])
