"""The parts of FHIR R4's resources that are read. Any other element is passed over.

Real resources often break the standard, so nothing is required here. Lists and texts are bounded,
since many reports may share one resource.
"""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

Json = dict[str, Any]
_Short = Annotated[str, Field(max_length=1000)]


class Element(BaseModel):
    """A JSON object of FHIR's, in which null means that an element is absent."""

    model_config = ConfigDict(alias_generator=to_camel, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, sent: object) -> object:
        if isinstance(sent, dict) and None in sent.values():
            return {key: value for key, value in sent.items() if value is not None}
        return sent


class Coding(Element):
    """A code in one coding system."""

    system: _Short = ""
    code: _Short = ""
    display: str = ""


class Concept(Element):
    """A CodeableConcept: one meaning, in any number of coding systems and in words."""

    coding: list[Coding] = Field(default_factory=list, max_length=32)
    text: str = ""

    @property
    def codes(self) -> tuple[str, ...]:
        """Its codes, without their systems."""
        return tuple(each.code for each in self.coding if each.code)

    @property
    def wordings(self) -> list[str]:
        """Its text and each coding's display, where they are given."""
        return [text for text in (self.text, *(each.display for each in self.coding)) if text]


class FhirIdentifier(Element):
    """A number by which an organisation knows a patient, specimen or report."""

    type: Concept | None = None
    system: _Short = ""
    value: _Short = ""


class FhirReference(Element):
    """A link to another resource, by its address or by an identifier."""

    reference: _Short = ""
    identifier: FhirIdentifier | None = None


class Quantity(Element):
    """A number, whose unit is `code` for programs and `unit` for people."""

    # Some senders put the number in quotes.
    value: float | _Short | None = None
    comparator: _Short = ""
    unit: _Short = ""
    system: _Short = ""
    code: _Short = ""


class FhirRange(Element):
    """A result such as 2 to 5. Either end may be open."""

    low: Quantity | None = None
    high: Quantity | None = None


class Ratio(Element):
    """A result such as the titre 1:128."""

    numerator: Quantity
    denominator: Quantity


class FhirPeriod(Element):
    """A stretch of time, of which only the start is read."""

    start: _Short = ""


class Modifiable(Element):
    """An element whose meaning a sender can change in ways that only the sender knows."""

    modifier_extension: object = None
    implicit_rules: object = None

    @property
    def is_modified(self) -> bool:
        """Whether it has a modifier, which FHIR forbids a reader to pass over."""
        return bool(self.modifier_extension or self.implicit_rules)


class Resource(Modifiable):
    """What is read of every resource."""

    identifier: list[FhirIdentifier] = Field(default_factory=list, max_length=64)
    status: _Short = ""
    subject: FhirReference | None = None


class FhirPatient(Resource):
    """The person whom a report is about."""

    birth_date: _Short = ""
    gender: _Short = ""


class SpecimenCollection(Modifiable):
    """When a specimen was taken."""

    collected_date_time: _Short = ""
    collected_period: FhirPeriod | None = None


class FhirSpecimen(Resource):
    """The sample on which tests were made."""

    accession_identifier: FhirIdentifier | None = None
    type: Concept | None = None
    parent: list[FhirReference] = Field(default_factory=list, max_length=8)
    collection: SpecimenCollection = SpecimenCollection()
    condition: list[Concept] = Field(default_factory=list, max_length=8)

    @property
    def collected(self) -> str:
        """The time of collection as it was sent, which may be empty."""
        period = self.collection.collected_period
        return self.collection.collected_date_time or (period.start if period else "")


class Timed(Resource):
    """A report or an Observation. Its effective time is when the specimen was collected."""

    code: Concept = Concept()
    based_on: list[FhirReference] = Field(default_factory=list, max_length=64)
    encounter: FhirReference | None = None
    effective_date_time: _Short = ""
    effective_instant: _Short = ""
    effective_period: FhirPeriod | None = None

    @property
    def effective(self) -> str:
        """The effective time as it was sent, which may be empty."""
        start = self.effective_period.start if self.effective_period else ""
        return self.effective_date_time or self.effective_instant or start


class DiagnosticReport(Timed):
    """The results of one order."""

    specimen: list[FhirReference] = Field(default_factory=list, max_length=64)
    result: list[FhirReference] = Field(default_factory=list)


class Measured(Modifiable):
    """A test with its value: an Observation, or one of its components."""

    code: Concept = Concept()
    # This is the name of each value[x] that was sent, whether or not its type is read.
    value_names: list[str]
    value_quantity: Quantity | None = None
    value_range: FhirRange | None = None
    value_ratio: Ratio | None = None
    value_codeable_concept: Concept | None = None
    value_string: str = ""
    value_integer: int | None = None
    value_boolean: bool | None = None
    data_absent_reason: Concept | None = None
    interpretation: list[Concept] = Field(default_factory=list, max_length=8)

    @model_validator(mode="before")
    @classmethod
    def _with_value_names(cls, sent: object) -> object:
        if not isinstance(sent, dict):
            return sent
        names = [key for key in sent if key.startswith("value") and sent[key] is not None]
        return sent | {"valueNames": names}


class FhirObservation(Timed, Measured):
    """One result, or a panel of others."""

    specimen: FhirReference | None = None
    focus: object = None
    has_member: list[FhirReference] = Field(default_factory=list)
    component: list[Measured] = Field(default_factory=list)
