"""Works out a series task's fields, and how often each is read, from its training stays."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from labwatt.core.arrays import Floats, Floats32
from labwatt.core.errors import InputError
from labwatt.files.stays.reader import Stay
from labwatt.files.unit_cells import with_unit
from labwatt.lab.analytes import analytes_named
from labwatt.lab.names import fold, listed, nearest_first, quoted
from labwatt.lab.reader import NamedValue
from labwatt.lab.recognition import recognise
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field, Schema
from labwatt.series.blood_pressure import holds_pressures, part_name, split_pressure
from labwatt.series.dynamics import LEAST_SAMPLING_HZ, SPECTRUM_SECONDS
from labwatt.series.features import Pace, Sign
from labwatt.series.history import History
from labwatt.series.reader import HistoryReader
from labwatt.training.schema.cleaning import recognition_notices, second_unit_notices
from labwatt.training.schema.inference import Inference
from labwatt.training.schema.placeholders import find_placeholders
from labwatt.training.schema.ranges import fit_field, impossible_values
from labwatt.training.schema.schema_file import FieldEdits, SchemaEdits
from labwatt.training.schema.survey import Survey
from labwatt.training.schema.unknown_words import check_words

MAX_FIELDS = 150
MAX_CHARTED_SIGNS = 12
LEAST_STAYS_PER_FIELD = 5
_MOST_WORDS = 30
_MOST_CODES = 6
# A charted sign is read this often in the stays that have it, and this share of stays has it.
_CHARTED_HOURS_APART = 8
_CHARTED_SHARE = 0.2
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class LearnedSigns:
    """A task's fields and signs, and what the user should be told about how they were found."""

    schema: Schema
    signs: tuple[Sign, ...]
    notices: list[str]


def learn_signs(
    stays: Sequence[Stay], target: str, drop: Iterable[str] = (), edits: SchemaEdits | None = None
) -> LearnedSigns:
    """Returns the fields of the stays with their ranges, and the signs that they measure.

    `edits` are what the user's schema file says, and `drop` names the fields to leave out.
    """
    edits, drop = edits or SchemaEdits(), list(drop)
    notices = _before_admission_notices(stays)
    pressures = _pressure_fields(stays, kept_whole=[target, *drop, *edits.left_out, *edits.fields])
    if pressures:
        notices.append(f"Read {listed(sorted(pressures))} as systolic and diastolic pressures.")
    schema, field_notices = _infer_fields(_split_pressures(stays, pressures), target, drop, edits)
    notices += field_notices
    histories = _histories(stays, schema)
    by_field = _values_by_field(histories, len(schema.fields))
    fields = list(map(_with_ranges, schema.fields, by_field))
    assumed = []
    for inferred, fitted in zip(schema.fields, fields, strict=True):
        if fitted.unit != inferred.unit:
            assumed.append(f"{fitted.name} ({fitted.unit})")
    if assumed:
        notices.append(f"No unit was given, so the usual one is taken for {', '.join(assumed)}.")

    for field, values in zip(fields, by_field, strict=True):
        notices += second_unit_notices(field, values)
    coded = [f"{each.name} ({', '.join(each.missing)})" for each in fields if each.no_result_codes]
    if coded:
        notices.append(f"Numbers that are no results are left out: {', '.join(coded)}.")
    notices += recognition_notices(fields)

    signs = _signs(fields, histories, by_field)
    fixed = {sign.fields[0] for sign in signs if sign.pace == "fixed"}
    stays_having = _stays_having(fields, histories)
    stated = edits.stated_required()
    for column, field in enumerate(fields):
        having, required = stays_having[column], stated.get(field.name)
        if required is None:
            required = column in fixed and having == len(histories)
        fields[column] = field.model_copy(
            update={"missing_rate": 1 - having / len(histories), "required": required}
        )
    if len(fixed) == len(fields):
        raise InputError("No field is read more than once in a stay: use `labwatt train` instead.")
    return LearnedSigns(schema.model_copy(update={"fields": tuple(fields)}), signs, notices)


def _before_admission_notices(stays: Sequence[Stay]) -> list[str]:
    early = sum(min(stay.hours, default=0) < 0 for stay in stays)
    if not early:
        return []
    if all(max(stay.hours, default=0) <= 0 for stay in stays):
        raise InputError(
            "No stay has a time above 0, as if times were counted back from the outcome: "
            "count them from 0 at admission."
        )
    return [f"{early:,} stays have readings from before admission, which count as made at hour 0."]


def _pressure_fields(stays: Sequence[Stay], kept_whole: Iterable[str]) -> set[str]:
    """Returns the names, in every spelling, of the fields that hold pressures such as `124/76`."""
    counts: Counter[NamedValue] = Counter()
    for stay in stays:
        counts.update(stay.values)
    names = {name for name, _, _ in counts}
    surveys = {fold(name): Survey(name, "") for name in names}
    for (name, value, _), count in counts.items():
        surveys[fold(name)].counts[_as_text(value)] += count
    keys = {key for key, survey in surveys.items() if holds_pressures(key, survey.results)}
    keys -= set(map(fold, kept_whole))
    return {name for name in names if fold(name) in keys}


def _split_pressures(stays: Sequence[Stay], pressures: Collection[str]) -> Sequence[Stay]:
    """Returns the stays with a field for each part of these blood pressures."""

    @cache
    def parts_of(observation: NamedValue) -> list[NamedValue]:
        name = observation[0]
        if name not in pressures:
            return [observation]
        # A value that cannot be split is reported when the stays are read as histories.
        with suppress(Refusal):
            return [
                (part_name(name, part), value, unit)
                for part, value, unit in split_pressure(*observation)
            ]
        return []

    if not pressures:
        return stays
    split = []
    for stay in stays:
        hours, values = [], []
        for hour, parts in zip(stay.hours, map(parts_of, stay.values), strict=True):
            hours += [hour] * len(parts)
            values += parts
        split.append(replace(stay, hours=hours, values=values))
    return split


def _as_text(value: float | str | None) -> str:
    return f"{value:.15g}" if isinstance(value, float) else value or ""


def _infer_fields(
    stays: Sequence[Stay], target: str, drop: Iterable[str], edits: SchemaEdits
) -> tuple[Schema, list[str]]:
    surveys, stays_having = _survey(stays, edits.names_by_key())
    for names, purpose in ((drop, "to drop"), (edits.fields, "for the schema file to describe")):
        for name in names:
            if fold(name) not in surveys:
                known = nearest_first(name, (survey.heading for survey in surveys.values()))
                raise InputError(
                    f"There is no field {quoted(name)} {purpose}: there are {listed(known)}."
                )
    reasons = {fold(name): "as the schema file says" for name in edits.left_out}
    reasons |= {fold(name): "as --drop says" for name in drop} | {fold(target): "the outcome"}
    fields: list[Field] = []
    notices: list[str] = []
    left_out: dict[str, list[str]] = defaultdict(list)
    for key in sorted(surveys, key=lambda key: (-stays_having[key], key)):
        survey = surveys[key]
        if key in reasons:
            left_out[reasons[key]].append(survey.heading)
        elif stays_having[key] < LEAST_STAYS_PER_FIELD or not survey.results:
            left_out[f"read in fewer than {LEAST_STAYS_PER_FIELD} stays"].append(survey.heading)
        elif len(fields) == MAX_FIELDS:
            left_out[f"not among the {MAX_FIELDS} commonest fields"].append(survey.heading)
        else:
            inference = Inference(
                survey.heading, survey, edits.fields.get(survey.heading, FieldEdits())
            )
            field = inference.field()
            if len(field.words) > _MOST_WORDS:
                left_out["free text"].append(survey.heading)
            else:
                fields.append(field)
                notices += inference.notices
    notices += [f"Left out {listed(names)}: {reason}." for reason, names in left_out.items()]
    check_words(
        [(field, surveys[fold(field.name)]) for field in fields], edits, "The training data"
    )
    if not fields:
        raise InputError(" ".join(["No field is left to learn from.", *notices]))
    ignored = tuple(name for names in left_out.values() for name in names)
    in_order = tuple(sorted(fields, key=lambda field: fold(field.name)))
    return Schema(fields=in_order, left_out=ignored), notices


def _survey(
    stays: Sequence[Stay], names_by_key: Mapping[str, str]
) -> tuple[dict[str, Survey], Counter[str]]:
    """Returns each field's values, and how many stays have it, by the field's folded name.

    A field goes by the name that `names_by_key` gives it, or else by its commonest spelling.
    """
    counts: Counter[NamedValue] = Counter()
    for stay in stays:
        counts.update(stay.values)
    keys = {name: fold(names_by_key.get(fold(name), name)) for name, _, _ in counts}
    surveys: dict[str, Survey] = {}
    for (name, value, unit), count in counts.most_common():
        survey = surveys.setdefault(keys[name], Survey(names_by_key.get(keys[name], name), ""))
        survey.counts[with_unit(_as_text(value), unit)] += count
    stays_having: Counter[str] = Counter()
    for stay in stays:
        stays_having.update({keys[name] for name, value, _ in stay.values if value is not None})
    return surveys, stays_having


def _histories(stays: Sequence[Stay], schema: Schema) -> list[History]:
    """Returns the histories of the readable stays, with impossible readings still in them."""
    reader, histories, refusals = HistoryReader(schema), [], []
    for stay in stays:
        try:
            histories.append(reader.convert(stay.hours, stay.values).history())
        except Refusal as refusal:
            # Such a stay is refused, and counted, when the stays are read for training.
            if not refusal.field:
                refusals.append(refusal)
                continue
            problem = refusal.message.removesuffix(".")
            raise InputError(
                f"In stay {quoted(stay.id)}, {problem}: correct it, or --drop the field."
            ) from None
    if not histories:
        raise InputError(f"No stay can be read. {refusals[0].message}")
    return histories


def _values_by_field(histories: Sequence[History], fields: int) -> list[Floats]:
    columns = np.concatenate([history.columns for history in histories])
    values = np.concatenate([history.values for history in histories])
    return [values[columns == column] for column in range(fields)]


def _with_ranges(field: Field, readings: Floats) -> Field:
    """Fits a field's ranges to its possible readings, and gives a vital sign its usual unit."""
    values = readings.astype(np.float32)
    field = fit_field(_excluding_placeholders(field, values), values)
    sign = _vital_sign(field)
    if sign and not field.unit and sign[1] != "fraction":
        return field.model_copy(update={"unit": sign[1]})
    return field


def _excluding_placeholders(field: Field, values: Floats32) -> Field:
    """Adds to a field the numbers that stand for "unknown", which histories then leave out."""
    if field.kind != "number":
        return field
    placeholders = find_placeholders(field, values)
    codes = tuple(f"{code:g}" for code in placeholders.codes if code not in field.no_result_codes)
    changes = {"analyte": field.analyte or placeholders.analyte, "missing": field.missing + codes}
    field = field.model_copy(update=changes)
    # Among values that are otherwise never negative, these are how exports write "unknown".
    is_signed = any(each.least < 0 for each in analytes_named(field.analyte or field.name))
    if set(values[values < 0].tolist()) in ({-1}, {-9}, {-99}, {-999}, {-9999}) and not is_signed:
        return field.model_copy(update={"plausible_min": field.plausible_min or 0.0})
    return field


def _stays_having(fields: Sequence[Field], histories: Sequence[History]) -> list[int]:
    """Returns for each field the number of stays with a possible reading of it."""
    stays = np.repeat(np.arange(len(histories)), [len(history.values) for history in histories])
    columns = np.concatenate([history.columns for history in histories])
    values = np.concatenate([history.values for history in histories])
    having = []
    for column, field in enumerate(fields):
        own = columns == column
        having.append(len(np.unique(stays[own][~impossible_values(field, values[own])])))
    return having


def _vital_sign(field: Field) -> tuple[str, str] | None:
    """Returns the name and unit of the vital sign that a field measures, if it measures one."""
    known = recognise(field)
    return (known.analyte.name, known.unit) if known and known.analyte.is_vital_sign else None


def _signs(
    fields: Sequence[Field], histories: Sequence[History], by_field: Sequence[Floats]
) -> tuple[Sign, ...]:
    """Returns a sign for each field, with the most often read first.

    Fields that measure one vital sign, such as a cuff and a line, also get a sign that pools them.
    """
    groups: dict[object, list[int]] = defaultdict(list)
    for column, field in enumerate(fields):
        groups[_vital_sign(field) or column].append(column)
    paces = [(*_pace(columns, histories), columns) for columns in groups.values()]
    signs: list[Sign] = []
    for rank, (_, pace, columns) in enumerate(sorted(paces, key=lambda each: -each[0])):
        field = fields[columns[0]]
        levels = _levels(field, by_field[columns[0]], pace)
        if pace != "fixed" and (levels or rank >= MAX_CHARTED_SIGNS):
            pace = "occasional"
        if len(columns) > 1 and (known := _vital_sign(field)) and pace != "fixed":
            signs.append(Sign(name=f"{known[0]} (any)", fields=tuple(columns), pace=pace))
            pace = "occasional"
        signs += [Sign(name=fields[i].name, fields=(i,), pace=pace, levels=levels) for i in columns]
    return tuple(signs)


def _pace(columns: list[int], histories: Sequence[History]) -> tuple[int, Pace]:
    """Returns the pace of these fields, and for charted ones the number of hours with a reading."""
    wanted = np.zeros(MAX_FIELDS, bool)
    wanted[columns] = True
    stays = []
    for history in histories:
        hours = history.hours[wanted[history.columns]]
        if len(hours):
            stays.append((hours, history.last_hour))
    hours_read = [1 + np.count_nonzero(np.diff(np.ceil(hours))) for hours, _ in stays]
    if not stays or np.mean([hours[-1] == 0 for hours, _ in stays]) >= _NEARLY_ALL:
        return 0, "fixed"
    hours_apart = np.median([length / n for (_, length), n in zip(stays, hours_read, strict=True)])
    common = len(stays) >= _CHARTED_SHARE * len(histories)
    if not common or hours_apart > _CHARTED_HOURS_APART:
        return 0, "occasional"
    monitored = np.mean([_is_monitored(hours) for hours, _ in stays]) >= _CHARTED_SHARE
    return int(sum(hours_read)), "monitored" if monitored else "charted"


def _is_monitored(hours: Floats) -> bool:
    """Returns whether some stretch of these times is dense enough for a spectrum."""
    hours = hours[hours > 0]
    readings = int(LEAST_SAMPLING_HZ * SPECTRUM_SECONDS)
    return bool((hours[readings:] - hours[:-readings] <= SPECTRUM_SECONDS / 3600).any())


def _levels(field: Field, values: Floats, pace: Pace) -> tuple[float, ...]:
    """Returns the codes of a category's words, or of something like the type of ward."""
    if field.kind == "category":
        return tuple(map(float, range(len(field.words)))) if len(field.words) > 2 else ()
    if pace != "fixed":
        return ()
    codes = np.unique(values[~impossible_values(field, values)]).tolist()
    return tuple(codes) if 2 < len(codes) <= _MOST_CODES else ()
