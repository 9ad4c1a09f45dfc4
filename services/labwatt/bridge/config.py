"""The bridge's TOML file, which says which orders feed which task and where answers go."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, model_validator

from labwatt.bridge.identifiers import IdentifierChoice
from labwatt.bridge.pooling import Pooling
from labwatt.core.errors import InputError
from labwatt.core.paths import expand_home
from labwatt.core.record import Record, first_problem
from labwatt.core.toml import load_toml
from labwatt.lab.mapping.entries import ValueMapping, load_mapping
from labwatt_client import pb


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """Resolves a path from the configuration file's folder, which is the validation's context."""
    return Path(info.context or "") / expand_home(path)


def _reads_ascii(encoding: str) -> str:
    try:
        if b"MSH|^~\\&".decode(encoding, "replace") == "MSH|^~\\&":
            return encoding
    except LookupError:
        pass
    raise ValueError("name an encoding that extends ASCII, such as utf-8 or cp1252")


RelativePath = Annotated[Path, AfterValidator(_beside_the_file)]


class Routing(Record):
    """The constraints that choose a task's model.

    There is no `allow_fallback`, because a patient's record must get one model's answers.
    """

    model: str = ""
    min_auroc: float | None = Field(None, ge=0, le=1)
    min_sensitivity: float | None = Field(None, ge=0, le=1)
    min_specificity: float | None = Field(None, ge=0, le=1)
    max_model_joules: float | None = Field(None, gt=0)

    def constraints(self) -> pb.Constraints:
        """Returns the constraints as the gateway takes them."""
        return pb.Constraints(**self.model_dump())


class Codes(Record):
    """The local codes under which the LIS files an answer."""

    order: str = Field(min_length=1)
    probability: str = Field(min_length=1)
    label: str = Field(min_length=1)
    model: str = Field(min_length=1)


class TaskMapping(ValueMapping):
    """One task's orders, its value mapping and how it is answered: a `[tasks.NAME]` table."""

    orders: tuple[str, ...] = Field(min_length=1)
    # These orders may still follow. By default they are all of `orders` with pooling, or else none.
    reflexes: tuple[str, ...] | None = None
    wait_minutes: float = Field(60, gt=0)
    status: Literal["P", "F"] = "P"
    correction_status: Literal["C", "P"] = "C"
    refusal_status: Literal["X", "P", "F"] = "X"
    withdrawal_status: Literal["D", "X", "P", "C"] = "D"
    # This is the abnormal flag (OBX-8) of each label. By default the positive one has A.
    flags: dict[str, str] | None = None
    codes: Codes | None = None
    routing: Routing = Routing()

    @model_validator(mode="after")
    def _reflexes_are_orders(self) -> Self:
        if not set(self.reflexes or ()) <= set(self.orders):
            raise ValueError("each of reflexes must also be in orders")
        return self

    @model_validator(mode="after")
    def _a_prediction_can_follow_any_answer(self) -> Self:
        if self.status == "P" and (self.refusal_status == "F" or self.withdrawal_status == "C"):
            raise ValueError(
                "a preliminary prediction cannot replace a final refusal or withdrawal, "
                'so give those the status "P" too'
            )
        return self

    def order_among(self, codes: tuple[str, ...]) -> str | None:
        """Returns the first configured order code that is among these, ignoring case, or None."""
        sent = {code.casefold() for code in codes}
        return next((order for order in self.orders if order.casefold() in sent), None)

    def codes_for(self, task: str) -> Codes:
        """Returns the configured codes of the answer, or defaults made from the task's name."""
        stem = f"LW_{task.upper()}"
        return self.codes or Codes(
            order=stem, probability=f"{stem}_PROB", label=f"{stem}_LABEL", model=f"{stem}_MODEL"
        )


class Destination(Record):
    """The LIS's inbound MLLP port, to which answers are sent."""

    host: str = Field(min_length=1)
    port: int = Field(gt=0, lt=65536)
    ca: RelativePath | None = None
    cert: RelativePath | None = None
    key: RelativePath | None = None
    ack_seconds: float = Field(30, gt=0)

    @model_validator(mode="after")
    def _whole_identity(self) -> Self:
        if bool(self.cert) != bool(self.key) or (self.cert and not self.ca):
            raise ValueError("mutual TLS needs all of ca, cert and key")
        return self


class AnswerFormat(Record):
    """What a site changes in its answers: the `[answers]` table."""

    # These are MSH-3 to MSH-6. One that is not set is taken from the message that is answered.
    sending_application: str | None = None
    sending_facility: str | None = None
    receiving_application: str | None = None
    receiving_facility: str | None = None
    omit: tuple[Literal["PV1", "ORC"], ...] = ()


class Config(Record):
    """The whole configuration file. docs/hl7.md describes each key."""

    format_version: Literal[1] = 1
    tasks: dict[str, TaskMapping] = Field(min_length=1)
    destination: Destination | None = None
    mapping: RelativePath | None = None
    pooling: Pooling | None = None
    patient_id: IdentifierChoice | None = None
    answers: AnswerFormat = AnswerFormat()
    senders: tuple[str, ...] = ()
    processing_id: Literal["P", "T", "D"] = "P"
    encoding: Annotated[str, AfterValidator(_reads_ascii)] | None = None
    comment_prefixes: tuple[Annotated[str, Field(min_length=1)], ...] = ("*",)
    keep_days: float = Field(7, gt=0)
    max_queued: int = Field(100_000, gt=0)

    @model_validator(mode="after")
    def _results_reach_only_their_sender(self) -> Self:
        if self.destination and not self.senders:
            raise ValueError(
                "with a destination, list the systems whose results belong there, "
                'as senders = ["MSH-3|MSH-4"]'
            )
        return self

    @model_validator(mode="after")
    def _answers_have_codes_of_their_own(self) -> Self:
        orders = tuple(mapping.codes_for(task).order for task, mapping in self.tasks.items())
        if len(set(orders)) < len(orders) or any(
            mapping.order_among(orders) for mapping in self.tasks.values()
        ):
            raise ValueError("each task's codes.order must be its own, and not among any orders")
        return self


def load_config(path: Path) -> Config:
    """Reads a configuration file with its mapping file, and raises `InputError` with a problem."""
    tables = load_toml(path)
    try:
        config = Config.model_validate(tables, context=path.parent)
        if config.mapping is None:
            return config
        if not config.mapping.is_file():
            raise InputError(f"{path}: there is no file {config.mapping}: correct `mapping`.")
        for task, shared in load_mapping(config.mapping).tasks.items():
            if task in config.tasks:
                entries = shared.model_dump(mode="json", exclude_unset=True)
                _add_entries(tables["tasks"][task], entries, f"{path}: tasks.{task}")
        return Config.model_validate(tables, context=path.parent)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}.") from None


def _add_entries(table: dict[str, Any], entries: dict[str, Any], place: str) -> None:
    """Adds the mapping file's entries to one of the bridge's tables, which must agree with them."""
    # Codes and names are compared in any letter case, so two spellings are one key.
    own_keys = {key.casefold(): key for key in table}
    for spelling, entry in entries.items():
        key = own_keys.get(spelling.casefold(), spelling)
        own = table.setdefault(key, entry)
        if own == entry:
            continue
        if isinstance(entry, dict):
            _add_entries(own, entry, f"{place}.{key}")
        elif isinstance(entry, list):
            own.extend(entry)
        else:
            raise InputError(f"{place}.{key} is different in the mapping file: keep only one.")
