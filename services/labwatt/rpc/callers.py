"""Who is calling, and which tasks they may use."""

import hashlib
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from labwatt.errors import ForbiddenError, InputError, UnauthenticatedError
from labwatt.record import Record, first_problem
from labwatt.rpc.listen import ListenSettings
from labwatt.rpc.renewed import Renewed


class Caller(Record):
    name: str
    # None means every task.
    tasks: frozenset[str] | None = None

    def may_use(self, task: str) -> bool:
        return self.tasks is None or task in self.tasks

    def require(self, task: str) -> None:
        if not self.may_use(task):
            raise ForbiddenError(
                f"{self.name} may not use the task {task[:64]!r}: add it in the callers file."
            )


ANONYMOUS = Caller(name="anonymous")


class _ListedCaller(Caller):
    token_sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    # A common name or an alternative name.
    certificate: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _has_one_proof(self) -> Self:
        if bool(self.token_sha256) == bool(self.certificate):
            raise ValueError("give one of token_sha256 and certificate")
        return self


class _CallersFile(Record):
    format_version: Literal[1] = 1
    callers: tuple[_ListedCaller, ...] = ()

    @model_validator(mode="after")
    def _proofs_differ(self) -> Self:
        proofs = {caller.token_sha256 or caller.certificate for caller in self.callers}
        if len(proofs) < len(self.callers):
            raise ValueError("two callers have the same token or certificate")
        return self


def _read(path: Path) -> tuple[_ListedCaller, ...]:
    try:
        return _CallersFile.model_validate(tomllib.loads(path.read_text("utf-8-sig"))).callers
    except ValueError as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path} is not a callers file ({problem}): correct it.") from None


class Callers:
    def __init__(self, listen: ListenSettings) -> None:
        path = listen.callers
        self._listed = Renewed([path], lambda: _read(path)) if path else None
        self.are_checked = bool(path or listen.client_ca)

    def identify(self, authorization: str, certificate_names: Sequence[str]) -> Caller:
        """From the `authorization` header and the names in a verified certificate, if any."""
        if self._listed is None:
            if certificate_names:
                return Caller(name=certificate_names[0])
            if self.are_checked:
                raise UnauthenticatedError("This service needs a client certificate with a name.")
            return ANONYMOUS

        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer" and token:
            digest = hashlib.sha256(token.encode()).hexdigest()
            known = [c for c in self._listed.current() if c.token_sha256 == digest]
        else:
            known = [c for c in self._listed.current() if c.certificate in certificate_names]
        if not known:
            raise UnauthenticatedError(
                "The caller is not known: send a token or certificate from the callers file."
            )
        return known[0]
