"""Gives each of a task's fields its value, from a specimen's results and the patient's details.

The bridge and the FHIR endpoint both decide this here. The values stay text, for the gateway.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date
from enum import Enum, auto

from labwatt.lab.mapping.age import age_on, is_adult, is_finer_than_days
from labwatt.lab.mapping.field_mapper import FieldMapper, MappedValue, ReportedValue
from labwatt.lab.mapping.mapper import Mapper, ReportedPanel
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.lab.words import word_key

UNKNOWN_SEX = "U"
MOST_NAMES_LISTED = 12


class ResultState(Enum):
    """How far a result can be used."""

    FINAL = auto()
    PRELIMINARY = auto()
    DELETED = auto()
    # What was sent does not show which value is the current one.
    DISPUTED = auto()


@dataclass(frozen=True)
class ReportedResult:
    """One test's result. A value with neither text nor codes means that there is none."""

    codes: tuple[str, ...]
    value: ReportedValue
    state: ResultState = ResultState.FINAL
    # The flag by which the laboratory says that the value cannot be relied on.
    invalid_flag: str = ""


@dataclass(frozen=True)
class PatientDetails:
    """What is known of the patient, and of the day for which the age is wanted."""

    # This is a code of HL7 table 0001, such as F, or else empty.
    sex: str
    has_birth_date: bool
    # The first and last day that each date may be, or nothing if it cannot be read.
    born: tuple[date, ...]
    collected: tuple[date, ...]


@dataclass(frozen=True)
class InterfaceWords:
    """What an interface calls the places that a refusal tells a site to put right."""

    interface: str
    mapping: str
    result: str
    flags: str
    birth_date: str
    collection_time: str


@dataclass
class MappedFields:
    """A task's fields, sorted by what the laboratory has sent for each.

    A field that is in none of these is known to have no value.
    """

    words: InterfaceWords
    # The text and the unit of each field that has a value.
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    # These fields were not reported, and have the value that the mapping gives to their absence.
    assumed: list[str] = field(default_factory=list)
    preliminary: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    # Each problem is a sentence that says why a field cannot be used.
    problems: list[str] = field(default_factory=list)
    # These test codes are neither mapped to a field nor ignored.
    unmapped: list[str] = field(default_factory=list)
    # Each of these is a sentence that says how the site's mapping gave a field its value.
    translations: list[str] = field(default_factory=list)

    def put(self, name: str, value: MappedValue, reported: str) -> None:
        """Gives a field its value. `reported` says what the laboratory sent."""
        if value.text:
            self.values[name] = value.text, value.unit
        if value.is_translated and word_key(value.text) != word_key(reported):
            self.translations.append(f"{name} ({reported}) was read as {value.text or 'missing'}.")

    def unmapped_code_problem(self) -> str:
        """Returns a sentence if an absent field may have come under an unknown code.

        Such a field must not be scored as missing.
        """
        if not (self.absent and self.unmapped):
            return ""
        return (
            f"{named(self.absent)} may have come as {named(self.unmapped)}: "
            f"add each code to {self.words.mapping} `fields` or `ignore`."
        )


def map_fields(
    mapper: Mapper,
    results: Iterable[ReportedResult],
    panels: Collection[ReportedPanel],
    patient: PatientDetails,
    words: InterfaceWords,
) -> MappedFields:
    """Returns what the results and the patient's details give for each field of a task.

    `panels` says what a field's absence means.
    """
    inputs = MappedFields(words)
    by_field: dict[FieldMapper, list[ReportedResult]] = {}
    for result in results:
        if target := mapper.field_for(result.codes):
            by_field.setdefault(target, []).append(result)
        elif not mapper.ignores(result.codes):
            inputs.unmapped.append(result.codes[0])
    when_absent = mapper.absent_values(panels)
    for each in mapper.fields:
        name = each.field.name
        if each is mapper.age:
            _add_age(inputs, each.field, patient)
        elif each is mapper.sex:
            _add_sex(inputs, each, patient.sex)
        elif each in by_field:
            _add_result(inputs, each, by_field[each])
        elif name in when_absent:
            inputs.put(name, when_absent[name], "not reported")
            inputs.assumed.append(name)
        else:
            inputs.absent.append(name)
    return inputs


def gap_notes(missing: Collection[str], extreme: Collection[str]) -> list[str]:
    """Returns the sentences that tell a clinician of a prediction's missing and extreme fields."""
    notes = [f"Scored without {', '.join(missing)}."] if missing else []
    return notes + ([f"Beyond what training saw: {', '.join(extreme)}."] if extreme else [])


def named(names: list[str]) -> str:
    """Returns the first few names for a message, and says how many more there are."""
    more = len(names) - MOST_NAMES_LISTED
    return ", ".join(names[:MOST_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def _add_result(inputs: MappedFields, target: FieldMapper, results: list[ReportedResult]) -> None:
    name, states = target.field.name, {result.state for result in results}
    unclear = f"It is not clear which result for {name} holds: send one, as a correction."
    if ResultState.DELETED in states:
        inputs.deleted.append(name)
    elif ResultState.PRELIMINARY in states:
        inputs.preliminary.append(name)
    elif ResultState.DISPUTED in states:
        inputs.problems.append(unclear)
    elif flag := max(result.invalid_flag for result in results):
        inputs.problems.append(
            f"{name} is flagged {flag} in {inputs.words.flags}, so it cannot be relied on: "
            "repeat the test, and send a correction."
        )
    else:
        reported = [each.value for each in results if each.value.text or each.value.codes]
        try:
            mapped = {target.map(value): value for value in reported}
        except Refusal as refusal:
            inputs.problems.append(refusal.message)
            return
        if not target.agree(mapped):
            inputs.problems.append(unclear)
        elif mapped:
            value, as_reported = mapped.popitem()
            inputs.put(name, value, str(as_reported))


def _add_sex(inputs: MappedFields, target: FieldMapper, sex: str) -> None:
    as_sent = MappedValue("" if sex == UNKNOWN_SEX else sex)
    inputs.put(target.field.name, target.entry_for(ReportedValue(sex)) or as_sent, sex)


def _add_age(inputs: MappedFields, target: Field, patient: PatientDetails) -> None:
    if not patient.has_birth_date:
        return
    words, born, collected = inputs.words, patient.born, patient.collected
    if is_finer_than_days(target.unit):
        inputs.problems.append(
            f"{target.name} is in {target.unit}, and {words.interface} counts only days: "
            f"send it in {words.result}, and remove {words.mapping} `age`."
        )
        return
    if born and collected and born[-1] <= collected[0]:
        # A date that lacks its day will do, if the age is the same whichever day it was.
        youngest = age_on(born[-1], collected[0], target.unit)
        if youngest == age_on(born[0], collected[-1], target.unit):
            inputs.values[target.name] = youngest
            return
        # Many adults have only a year of birth on record.
        if collected[0] == collected[-1] and is_adult(born[-1], collected[0]):
            middle = born[0] + (born[-1] - born[0]) // 2
            inputs.values[target.name] = age_on(middle, collected[0], target.unit)
            note = f"{target.name} was counted from {middle}, as the day of birth is not known."
            inputs.translations.append(note)
            return
    inputs.problems.append(
        f"{target.name} cannot be worked out: send the day of birth in {words.birth_date} "
        f"and a later time of collection in {words.collection_time}."
    )
