"""The options of the workflows that use trained models.

A command's help needs these, so gRPC and the gateway are imported only when they are used.
"""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from labwatt.bundle.image import MAX_SCALE, MIN_SCALE
from labwatt.core.errors import InputError
from labwatt.core.keywords import Names
from labwatt.core.record import Record

if TYPE_CHECKING:
    from labwatt.gateway.local import LocalClient
    from labwatt_client import AsyncClient, Client, Tls, pb

# With a limit, pydantic also refuses text that is not Unicode, which no request could carry.
_LONGEST_NAME = 255
_JOULES_PER_UNIT = {"J": 1.0, "mJ": 1e-3, "uJ": 1e-6, "µJ": 1e-6, "μJ": 1e-6, "nJ": 1e-9}


def parse_joules(text: str) -> float:
    """Reads an energy such as `2mJ`. A bare number is refused: its unit would be a guess."""
    match = re.fullmatch(r"(\d*\.?\d+(?:[eE][-+]?\d+)?) *(\S+)", text.strip())
    if not match or match[2] not in _JOULES_PER_UNIT:
        raise InputError(f"{text!r} is not an energy: write a number and J, mJ, uJ or nJ, as 2mJ.")
    return float(match[1]) * _JOULES_PER_UNIT[match[2]]


class RouteOptions(Record, title="Routing"):
    """Which model should answer, or what the router must look for in one."""

    model: str = Field(
        "", max_length=_LONGEST_NAME, description="Use this model instead of routing."
    )
    version: str = Field(
        "",
        max_length=_LONGEST_NAME,
        coerce_numbers_to_str=True,
        description="Use this version of the task instead of the live one.",
    )
    min_auroc: float | None = Field(
        None, ge=0, le=1, description="Use a model whose AUROC's lower 95% bound is at least this."
    )
    min_sensitivity: float | None = Field(None, ge=0, le=1, description="The same for sensitivity.")
    min_specificity: float | None = Field(None, ge=0, le=1, description="The same for specificity.")
    min_average_precision: float | None = Field(
        None, ge=0, le=1, description="The same for a detector's average precision."
    )
    max_energy: str | None = Field(
        None, description="The most that the model may cost for each specimen, such as 2mJ."
    )
    explainable: bool = Field(False, description="Use a model that can explain its answers.")
    allow_fallback: bool = Field(
        False, description="Accept another model if the chosen one is down."
    )
    allow_trial: bool = Field(
        False, description="Let a server try a --version that was not promoted or was rolled back."
    )

    def constraints(self) -> "pb.Constraints":
        """Returns these options, but for the version, as the message that a request carries."""
        from labwatt_client import pb

        budget = None if self.max_energy is None else parse_joules(self.max_energy)
        same_names = self.model_dump(exclude={"version", "max_energy"})
        return pb.Constraints(max_model_joules=budget, **same_names)


class ServerOptions(Record, title="Server"):
    """How to reach a gateway, and how to prove who is calling."""

    server: str | None = Field(
        None, description="The gateway, as HOST:PORT.", json_schema_extra={"env": "LABWATT_SERVER"}
    )
    server_ca: Path | None = Field(None, description="Use TLS, trusting this certificate (PEM).")
    client_cert: Path | None = Field(None, description="Your certificate, for mutual TLS.")
    client_key: Path | None = Field(None, description="That certificate's private key.")
    token_file: Path | None = Field(None, description="A file that holds your bearer token.")
    timeout_seconds: float = Field(30, gt=0, description="How long to wait for an answer.")

    def client(self, *, retry: bool = True) -> "Client":
        """Returns a blocking client of the server, which the caller must close.

        It waits for a power budget for however long that takes, so that a large file finishes.
        """
        from labwatt_client import Client

        address, tls, token = self._connection()
        timeout = self.timeout_seconds
        return Client(
            address,
            tls=tls,
            token=token,
            timeout_seconds=timeout,
            retry=retry,
            patience_seconds=math.inf,
        )

    def async_client(self, *, retry: bool = True) -> "AsyncClient":
        """Returns an asyncio client of the server, which the caller must close."""
        from labwatt_client import AsyncClient

        address, tls, token = self._connection()
        timeout = self.timeout_seconds
        return AsyncClient(address, tls=tls, token=token, timeout_seconds=timeout, retry=retry)

    def _connection(self) -> "tuple[str, Tls | None, str | None]":
        from labwatt_client.channel import Tls, bearer

        if not self.server:
            raise InputError("No server was named: add --server HOST:PORT.")
        if self.server.lower().startswith(("http://", "https://")):
            raise InputError(
                "--server takes the gRPC address as HOST:PORT: leave out http:// or https://, and "
                "for TLS add --server-ca."
            )
        if bool(self.client_cert) != bool(self.client_key):
            raise InputError("--client-cert and --client-key go together: give both.")
        secure = self.server_ca or self.client_cert
        tls = Tls(self.server_ca, self.client_cert, self.client_key) if secure else None
        token = self.token_file.read_text("utf-8-sig").strip() if self.token_file else None
        try:
            bearer(self.server, tls, token)
        except ValueError as error:
            raise InputError(str(error)) from None
        return self.server, tls, token


class SourceOptions(ServerOptions, title="Where the models are"):
    """Either a server to call, or a store whose models run in this process."""

    models: Path | None = Field(None, description="Run this store's models here, with no server.")
    device: str | None = Field(None, description="With --models: a detector's OpenVINO device.")
    audit: bool = Field(True, description="With --models: record answers in the audit log.")
    audit_dir: Path | None = Field(
        None,
        description="With --models: the audit log's folder.",
        json_schema_extra={"env": "LABWATT_AUDIT_DIR"},
    )

    @contextmanager
    def connect(self) -> Iterator["Client | LocalClient"]:
        """Opens a client that has `task`, `predict` and `detect`.

        A call that fails raises the same `LabwattError` whether the models are here or served.
        """
        if bool(self.server) == bool(self.models):
            raise InputError("Say where the models are: give one of --server and --models.")
        if self.models is None:
            from labwatt.workflows.call_errors import as_labwatt_errors

            if self.device:
                raise InputError("--device is for --models: a server has its own --device.")
            with as_labwatt_errors(), self.client() as client:
                yield client
            return

        from labwatt.gateway.audit.settings import AuditSettings
        from labwatt.gateway.local import LocalClient

        audit = AuditSettings(audit=self.audit, audit_dir=self.audit_dir)
        with LocalClient(self.models, audit, self.device) as local:
            yield local


class PredictOptions(Record, title="What to predict"):
    """The task to answer, and the columns to give beyond the usual ones."""

    task: str = Field(max_length=_LONGEST_NAME, description="The task to answer.")
    details: bool = Field(False, description="Add the cutoff, or each class's probability.")
    explain: bool = Field(False, description="Add each field's contribution to the score.")
    hourly: bool = Field(False, description="For early warning: give a row for every hour.")


class VerifyOptions(Record, title="What to verify"):
    """The models to verify, and the outcomes to judge them by."""

    task: str = Field(max_length=_LONGEST_NAME, description="The task to verify.")
    target: str = Field(
        "", description="The column that holds the true outcome. Only a detector has none."
    )
    version: str = Field(
        "",
        max_length=_LONGEST_NAME,
        coerce_numbers_to_str=True,
        description="Verify this version instead of the live one.",
    )
    only: Names = Field((), description="Verify these models (M,N) instead of all routable ones.")
    against: str = Field(
        "",
        max_length=_LONGEST_NAME,
        coerce_numbers_to_str=True,
        description="Also compare with this version on the same specimens, and fail if worse.",
    )
    by: Names = Field((), description="Give figures by these columns (A,B), besides sex and age.")
    max_gap: float | None = Field(
        None,
        ge=0,
        le=1,
        description="Fail if a group's sensitivity or specificity is clearly below the others', "
        "by this much or more, such as 0.1.",
    )
    page: Path | None = Field(None, description="Write the page to sign to this .html file.")


class FieldOptions(Record, title="For a detector"):
    """How `verify` reads a folder of annotated fields, and the limits that only detectors have."""

    min_average_precision: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The lowest acceptable average precision. By default it is the task's floor.",
    )
    max_false_positives: float | None = Field(
        None, ge=0, description="The most false positives in a field, on the upper 95% bound."
    )
    labels: Names = Field((), description="Count only these labels (A,B). Others are background.")
    boxes_on: Literal["upright", "stored"] | None = Field(
        None, description="Whether boxes were drawn after an EXIF rotation, if that is unclear."
    )
    scale: float | None = Field(
        None,
        ge=MIN_SCALE,
        le=MAX_SCALE,
        description="How many times as large objects appear as in the training images.",
    )


class PromoteOptions(Record, title="Promotion"):
    """What else changes when a version goes live."""

    only: Names | None = Field(
        None, description="Serve only these models (M,N), or `all` to lift an earlier limit."
    )
    retire: Names = Field(
        (), description="Also take these superseded versions (2,3) out of service."
    )
    force: bool = Field(False, description="Promote even if present callers would break.")
    shadow: bool = Field(
        False,
        description="Keep the live version, and have this one score its calls too, for the audit "
        "log alone. The version `none` ends that.",
    )
    dry_run: bool = Field(False, description="Say what would change, and change nothing.")


class ReplayOptions(Record, title="Reproducing the answer"):
    """What it takes to work an audited answer out again."""

    inputs: Path | None = Field(None, description="A file with the specimen in it, or the image.")
    models: Path | None = Field(None, description="The store that was served.")
    scale: float | None = Field(None, description="For an image: the scale that was sent, if any.")


class DetectOptions(Record, title="What to detect"):
    """The detector to use, and what to make of its boxes."""

    task: str = Field(max_length=_LONGEST_NAME, description="The detector's task.")
    threshold: float | None = Field(
        None, description="Keep boxes with at least this score, instead of the model's threshold."
    )
    scale: float | None = Field(
        None, description="How many times as large objects appear as in the training images."
    )
    draw: Path | None = Field(None, description="Write each image with its boxes to this folder.")
    slide: bool = Field(
        False, description="Add up the images as one slide, and write a page of candidates."
    )
    page: Path | None = Field(
        None, description="With --slide: the page to write (default TASK-FOLDER.html)."
    )
