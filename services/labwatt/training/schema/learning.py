"""Turns a training file into a schema, a target and a matrix."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.files.dataset import NO_OUTCOME, Dataset, gather, labels_of
from labwatt.files.details import read_details
from labwatt.files.matrix import MatrixReader, one_column_each
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import SpecimenFile, open_specimens
from labwatt.lab.headings import position_named
from labwatt.lab.names import fold, listed, split_unit
from labwatt.lab.schema import Schema, Target
from labwatt.training.schema.cleaning import cleaned
from labwatt.training.schema.column_notes import ColumnNote, field_note
from labwatt.training.schema.inference import Inference
from labwatt.training.schema.schema_file import FieldEdits, SchemaEdits, load_edits
from labwatt.training.schema.survey import Survey, patient_column, survey_columns
from labwatt.training.schema.target import learn_target
from labwatt.training.schema.unknown_words import check_words
from labwatt.training.schema.unread_cells import check_cells


@dataclass(frozen=True)
class LearnedTable:
    """A training file as a matrix, with what was made of its columns."""

    dataset: Dataset
    # What the user's schema file said.
    edits: SchemaEdits
    # There is one note for each column of the file.
    columns: list[ColumnNote]


def learn_dataset(
    path: TableSource,
    options: FileOptions,
    *,
    target: str,
    positive: Sequence[str] = (),
    drop: Sequence[str] = (),
    side: Sequence[str] = (),
    group: str | None = None,
    by: Sequence[str] = (),
    schema_file: Path | None = None,
    edits: SchemaEdits | None = None,
    only_edited: bool = False,
) -> LearnedTable:
    """Reads a training file, and works out its fields, its outcome and whose each row is.

    The columns in `side` are kept as text, and are not inputs. Nor is `group`, which names the
    patients' column. Without it, that column is looked for. `by` names the columns to give figures
    by, besides sex and age. `edits` stand in for a schema file, and with `only_edited`, their
    fields are the only inputs.
    """
    edits = edits or (load_edits(schema_file) if schema_file else SchemaEdits())
    file = open_specimens(path, options, edits.names_by_key(), target=target)
    sheet = file.sheet
    outcomes = file.outcomes(target, options)
    learned_target = learn_target(target, outcomes, positive)
    labels = labels_of(outcomes, learned_target, path)
    details = read_details(file, options, target, by).take(labels != NO_OUTCOME)
    surveys = survey_columns(file, (labels != NO_OUTCOME).tolist())

    left_out = _named_columns(file, target, drop, [*side, group] if group else side, edits.left_out)
    edited = _edited_columns(sheet, edits, left_out)
    if not group and (found := patient_column(surveys)) is not None:
        group = sheet.header[found]
    side = [*side, group] if group else side
    unfit = _unfit_columns(surveys, decided=left_out.keys() | edited.keys())
    if only_edited:
        others = set(range(len(surveys))) - left_out.keys() - edited.keys()
        unfit = dict.fromkeys(sorted(others), "not taken by the model")
    left_out |= unfit
    inferences = _inferences(sheet, surveys, edited, edits, left_out)
    fields = {column: inference.field() for column, inference in inferences.items()}
    check_words([(field, surveys[column]) for column, field in fields.items()], edits, sheet.name)
    for column, field in fields.items():
        check_cells(sheet, column, field, surveys[column])
    schema = Schema(
        fields=tuple(fields.values()),
        id_column=options.id or "",
        check_likeness=edits.check_likeness,
        left_out=tuple(
            heading
            for column, heading in enumerate(sheet.header)
            if heading and column in left_out and column != sheet.find(target)
        ),
    )
    notices = [*sheet.notices, *_left_out_notices(sheet, unfit), *_class_notices(learned_target)]
    for inference in inferences.values():
        notices += inference.notices
    reader = MatrixReader(file, schema, dict(enumerate(fields)))
    dataset = _fitted(gather(reader, learned_target, labels, side, notices), edits, sheet)
    dataset = replace(dataset, patient_column=group or "", details=details)

    notes = {
        column: field_note(sheet.header[column], field, surveys[column])
        for column, field in zip(fields, dataset.schema.fields, strict=True)
    }
    for column, reason in left_out.items():
        notes[column] = ColumnNote(_title(sheet, column), "left out", reason)
    if (own := sheet.find(target)) is not None:
        notes[own] = ColumnNote(sheet.header[own], "outcome", listed(learned_target.classes))
    return LearnedTable(dataset, edits, [notes[column] for column in sorted(notes)])


def _edited_columns(sheet: Sheet, edits: SchemaEdits, left_out: Container[int]) -> dict[int, str]:
    """Returns the name of each field in the schema file, by its column and in that file's order."""
    names = list(edits.fields)
    positions = {key: names.index(name) for key, name in edits.names_by_key().items()}
    exact: dict[int, list[int]] = {}
    with_brackets: dict[int, list[int]] = {}
    unused: dict[int, list[int]] = {}
    for column, heading in enumerate(sheet.header):
        position = position_named(heading, positions)
        if position is None:
            continue
        if column in left_out:
            unused[position] = [column]
        else:
            found = exact if fold(heading) in positions else with_brackets
            found.setdefault(position, []).append(column)
    # The best match wins. Beside `Protein`, a column `Protein (CSF)` is a field of its own.
    sources = one_column_each(sheet, unused | with_brackets | exact)
    if absent := [name for position, name in enumerate(names) if position not in sources]:
        raise InputError(
            f"The schema file describes {listed(absent)}, which {sheet.name} does not have: "
            "correct the name, or add the column's heading to the field's `codes`."
        )
    return {sources[position]: name for position, name in enumerate(names)}


def _named_columns(
    file: SpecimenFile,
    target: str,
    drop: Iterable[str],
    side: Iterable[str],
    in_schema: Iterable[str],
) -> dict[int, str]:
    """Returns the columns that the user has said are not inputs, each with the reason."""
    sheet = file.sheet
    reasons: dict[int | None, str] = {
        sheet.column(name): "as the schema file says" for name in in_schema
    }
    reasons |= {sheet.column(name): "as --drop says" for name in drop}
    reasons |= {sheet.column(name): "used to hold rows out" for name in side}
    reasons |= {file.id_column: "the specimen's id", sheet.find(target): "the outcome"}
    return {column: reason for column, reason in reasons.items() if column is not None}


def _unfit_columns(surveys: Sequence[Survey], decided: Container[int]) -> dict[int, str]:
    """Returns the columns that cannot be inputs, such as dates and ids, each with the reason."""
    reasons = {}
    for column, survey in enumerate(surveys):
        if column not in decided and (reason := survey.reason_to_leave_out()):
            reasons[column] = reason
    return reasons


def _inferences(
    sheet: Sheet,
    surveys: list[Survey],
    edited: dict[int, str],
    edits: SchemaEdits,
    left_out: dict[int, str],
) -> dict[int, Inference]:
    """Returns what is inferred of each input's column, in the order of the task's fields."""
    columns = [column for column in range(len(surveys)) if column not in left_out]
    # A version's own schema file keeps that version's order, however the columns have moved.
    if all(column in edited and edits.fields[edited[column]].kind for column in columns):
        columns = [column for column in edited if column not in left_out]
    if not columns:
        raise InputError(
            f"{sheet.name} has no column to learn from besides the outcome: "
            "check its --separator, and what --drop leaves."
        )
    names = {
        column: edited.get(column) or split_unit(sheet.header[column])[0] for column in columns
    }
    uses = Counter(map(fold, names.values()))
    inferences = {}
    for column, name in names.items():
        if uses[fold(name)] > 1 and column not in edited:
            # Neutrophils in % and in 10*9/L keep their units in their names. Looking the heading
            # up raises an error if two columns have the very same one.
            name = sheet.header[sheet.column(sheet.header[column])]
        inferences[column] = Inference(name, surveys[column], edits.fields.get(name, FieldEdits()))
    return inferences


def _fitted(dataset: Dataset, edits: SchemaEdits, sheet: Sheet) -> Dataset:
    """Fits the fields' ranges, and for now requires the fields that are never missing."""
    for row, refusal in dataset.unread.items():
        raise InputError(f"{sheet.name}, line {dataset.lines[row]}: {refusal}")
    dataset = cleaned(dataset)
    always_there = {field.name: field.missing_rate == 0 for field in dataset.schema.fields}
    schema = dataset.schema.with_required(always_there | edits.stated_required())
    return replace(dataset, schema=schema)


def _title(sheet: Sheet, column: int) -> str:
    return sheet.header[column] or f"column {column + 1}"


def _left_out_notices(sheet: Sheet, reasons: dict[int, str]) -> list[str]:
    titles: dict[str, list[str]] = {}
    for column, reason in reasons.items():
        if sheet.header[column] or reason != "no values":
            titles.setdefault(reason, []).append(_title(sheet, column))
    return [f"Left out {listed(names)}: {reason}." for reason, names in titles.items()]


def _class_notices(target: Target) -> list[str]:
    if len(target.classes) > 2 or set(target.classes) <= target.class_of_word.keys():
        return []
    return [f"The positive class is {target.classes[1]!r}, the negative {target.classes[0]!r}."]
