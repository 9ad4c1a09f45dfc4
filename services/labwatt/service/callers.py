"""Identifies callers by their tokens and certificates."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from labwatt.core.errors import InputError, UnauthenticatedError, UnavailableError
from labwatt.core.record import Record, first_problem
from labwatt.core.toml import load_toml
from labwatt.service.listen import ListenSettings
from labwatt.service.permissions import ANONYMOUS, Caller
from labwatt.service.reloading import Reloading
from labwatt.service.tls import client_context

# This is long enough for an editor or a deployment tool to finish replacing a file.
_GRACE_SECONDS = 3


class CallersUnknownError(UnavailableError):
    """No caller can be identified until the files that say who may call are mended."""


class _ListedCaller(Caller):
    token_sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")
    # This is the certificate's common name, or one of its alternative names.
    certificate: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _has_one_proof(self) -> Self:
        if bool(self.token_sha256) == bool(self.certificate):
            raise ValueError("give one of token_sha256 and certificate")
        return self


class _CallersFile(Record):
    # Version 2 only adds the key `trials`, so a file of version 1 is read with its default.
    format_version: Literal[1, 2] = 2
    callers: tuple[_ListedCaller, ...] = ()

    @model_validator(mode="after")
    def _proofs_differ(self) -> Self:
        proofs = {caller.token_sha256 or caller.certificate for caller in self.callers}
        if len(proofs) < len(self.callers):
            raise ValueError("two callers have the same token or certificate")
        return self


def _read(path: Path) -> tuple[_ListedCaller, ...]:
    try:
        return _CallersFile.model_validate(load_toml(path)).callers
    except ValidationError as error:
        problem = first_problem(error)
        raise InputError(f"{path} is not a callers file ({problem}): correct it.") from None


class Callers:
    """Identifies callers by the callers file and `--client-ca`, as those files are now."""

    def __init__(self, listen: ListenSettings) -> None:
        def read() -> tuple[_ListedCaller, ...] | None:
            if listen.client_ca:
                # TLS goes on trusting the old authorities while this file is broken.
                client_context(listen.client_ca, None, None)
            return _read(listen.callers) if listen.callers else None

        self._listed = Reloading([listen.callers, listen.client_ca], read)
        self.are_checked = bool(listen.callers or listen.client_ca)

    @property
    def problem(self) -> str | None:
        """Why nobody is let in, if that is so. A broken edit may have been meant to remove one."""
        return self._listed.problem_lasting(_GRACE_SECONDS)

    def identify(self, authorization: str, certificate_names: Sequence[str]) -> Caller:
        """Returns the caller whose bearer token or verified certificate this is, or raises."""
        caller = self._find(authorization, certificate_names)
        if problem := self.problem:
            # A stranger is not told about the server's files.
            detail = problem if caller else "The server's log says why."
            raise CallersUnknownError(f"Nobody is let in until the callers can be read. {detail}")
        if caller:
            return caller
        if self._listed.current() is None:
            raise UnauthenticatedError("This service needs a client certificate with a name.")
        raise UnauthenticatedError(
            "The caller is not known: send a token or certificate from the callers file."
        )

    def _find(self, authorization: str, certificate_names: Sequence[str]) -> Caller | None:
        listed = self._listed.current()
        if listed is None:
            if certificate_names:
                return Caller(name=certificate_names[0], trials=True)
            return None if self.are_checked else ANONYMOUS

        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "bearer" and token:
            digest = hashlib.sha256(token.encode()).hexdigest()
            return next((caller for caller in listed if caller.token_sha256 == digest), None)
        return next((caller for caller in listed if caller.certificate in certificate_names), None)
