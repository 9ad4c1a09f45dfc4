"""The bridge's TOML file, which says which orders feed which task and where answers go."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, model_validator

from labwatt.core.errors import InputError
from labwatt.core.record import Record, first_problem
from labwatt.core.toml import load_toml
from labwatt_client import pb


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """Resolves a path from the configuration file's folder, which is the validation's context."""
    return Path(info.context or "") / path.expanduser()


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


class TaskMapping(Record):
    """How one task's orders and observation codes map to its fields: a `[tasks.NAME]` table."""

    orders: tuple[str, ...] = Field(min_length=1)
    fields: dict[str, str] = {}
    units: dict[str, str] = {}
    ignore: tuple[str, ...] = ()
    age: str = ""
    sex: str = ""
    wait_minutes: float = Field(60, gt=0)
    status: Literal["P", "F"] = "P"
    correction_status: Literal["C", "P"] = "C"
    codes: Codes | None = None
    routing: Routing = Routing()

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


class Config(Record):
    """The whole configuration file. docs/hl7.md describes each key."""

    format_version: Literal[1] = 1
    tasks: dict[str, TaskMapping] = Field(min_length=1)
    destination: Destination | None = None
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
    """Reads a configuration file, and raises `InputError` with its first problem."""
    try:
        return Config.model_validate(load_toml(path), context=path.parent)
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}.") from None
