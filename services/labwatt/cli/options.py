"""Options of the commands that call a gateway."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import Field

from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt.gateway.audit.settings import AuditSettings
from labwatt_client import AsyncClient, Client, Tls, pb
from labwatt_client.channel import bearer

if TYPE_CHECKING:
    from labwatt.gateway.local import LocalClient

_JOULES_PER_UNIT = {"J": 1.0, "mJ": 1e-3, "uJ": 1e-6, "µJ": 1e-6, "μJ": 1e-6, "nJ": 1e-9}


def parse_joules(text: str) -> float:
    """Reads an energy such as `2mJ`. A bare number is refused: its unit would be a guess."""
    match = re.fullmatch(r"(\d*\.?\d+(?:[eE][-+]?\d+)?) *(\S+)", text.strip())
    if not match or match[2] not in _JOULES_PER_UNIT:
        raise InputError(f"{text!r} is not an energy: write a number and J, mJ, uJ or nJ, as 2mJ.")
    return float(match[1]) * _JOULES_PER_UNIT[match[2]]


def comma_separated(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


class RouteOptions(Record, title="Routing"):
    model: str = Field("", description="Use this model instead of routing.")
    version: str = Field("", description="Use this version of the task instead of the live one.")
    min_auroc: float | None = Field(None, ge=0, le=1, description="Floor on the lower 95% bound.")
    min_sensitivity: float | None = Field(None, ge=0, le=1, description="The same for sensitivity.")
    min_specificity: float | None = Field(None, ge=0, le=1, description="The same for specificity.")
    min_average_precision: float | None = Field(
        None, ge=0, le=1, description="The same for a detector's average precision."
    )
    max_energy: str | None = Field(None, description="Most that the model may cost, such as 2mJ.")
    explainable: bool = Field(False, description="Route among models that can explain themselves.")
    allow_fallback: bool = Field(False, description="Accept another model if the routed is down.")
    allow_trial: bool = Field(
        False, description="Let a server try a --version that was not promoted or was rolled back."
    )

    def constraints(self) -> pb.Constraints:
        budget = None if self.max_energy is None else parse_joules(self.max_energy)
        same_names = self.model_dump(exclude={"version", "max_energy"})
        return pb.Constraints(max_model_joules=budget, **same_names)


class ServerOptions(Record, title="Server"):
    server: str | None = Field(
        None, description="The gateway, as HOST:PORT.", json_schema_extra={"env": "LABWATT_SERVER"}
    )
    server_ca: Path | None = Field(None, description="Use TLS, trusting this certificate (PEM).")
    client_cert: Path | None = Field(None, description="Your certificate, for mutual TLS.")
    client_key: Path | None = Field(None, description="That certificate's private key.")
    token_file: Path | None = Field(None, description="A file that holds your bearer token.")
    timeout_seconds: float = Field(30, gt=0, description="How long to wait for an answer.")

    def client(self, *, retry: bool = True) -> Client:
        address, tls, token = self._connection()
        timeout = self.timeout_seconds
        return Client(address, tls=tls, token=token, timeout_seconds=timeout, retry=retry)

    def async_client(self, *, retry: bool = True) -> AsyncClient:
        address, tls, token = self._connection()
        timeout = self.timeout_seconds
        return AsyncClient(address, tls=tls, token=token, timeout_seconds=timeout, retry=retry)

    def _connection(self) -> tuple[str, Tls | None, str | None]:
        if not self.server:
            raise InputError("No server was named: add --server HOST:PORT.")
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
        """Either has `task`, `predict`, `predict_stream` and `detect`."""
        if bool(self.server) == bool(self.models):
            raise InputError("Say where the models are: give one of --server and --models.")
        if self.models is None:
            if self.device:
                raise InputError("--device is for --models: a server has its own --device.")
            with self.client() as client:
                yield client
            return

        from labwatt.gateway.local import LocalClient

        audit = AuditSettings(audit=self.audit, audit_dir=self.audit_dir)
        with LocalClient(self.models, audit, self.device) as local:
            yield local


StoreFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The store: the folder that `train --out` wrote.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
