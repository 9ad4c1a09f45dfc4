"""The FHIR endpoint's routes. Reports are scored by the same method as gRPC's Predict."""

from functools import partial
from http import HTTPStatus

import orjson

from labwatt.core.errors import NotFoundError
from labwatt.gateway.api.diagnostics import DiagnosticsApi
from labwatt.gateway.api.fhir.answers import AnswerWriter
from labwatt.gateway.api.fhir.batch import ReportBatch
from labwatt.gateway.api.fhir.definitions import (
    PARAMETERS,
    capability_statement,
    operation_definition,
)
from labwatt.gateway.api.fhir.elements import Json
from labwatt.gateway.api.fhir.outcomes import FHIR_JSON, failure_reply
from labwatt.gateway.api.fhir.request import read_operation
from labwatt.gateway.api.fhir.turns import BundleTurns
from labwatt.gateway.catalog import Catalog
from labwatt.gateway.site_mapping import SiteMapping
from labwatt.service.http.failures import HttpError
from labwatt.service.http.route import Exchange, HttpReply, HttpRoute
from labwatt_client import pb

# Parsing holds the GIL, so this bounds how long one Bundle can hold up every other call.
MAX_BUNDLE_BYTES = 4 * 2**20
_ANSWERS_AT_A_TIME = 50
# A Bundle takes about twenty times its size once it is read, so only so many are held at once.
_LARGE_BYTES = 2**18
_SMALL_AT_ONCE, _SMALL_WAITING = 64, 16


class FhirApi:
    """Answers $predict, and describes it."""

    def __init__(
        self, catalog: Catalog, diagnostics: DiagnosticsApi, mapping: SiteMapping, has_budget: bool
    ) -> None:
        self._catalog, self._mapping = catalog, mapping
        self._methods = diagnostics.methods()
        self._large_turns = BundleTurns(1, waiting=1 if has_budget else 0)
        self._small_turns = BundleTurns(_SMALL_AT_ONCE, waiting=_SMALL_WAITING if has_budget else 0)

    def routes(self) -> list[HttpRoute]:
        """Returns every route under /fhir, each of which fails with an OperationOutcome."""
        capabilities = partial(_describe, capability_statement())
        definition = partial(_describe, operation_definition())
        return [
            HttpRoute("POST", "/fhir/$predict", self._predict, failure_reply),
            # Clients read this before they have a token.
            HttpRoute("GET", "/fhir/metadata", capabilities, failure_reply, is_public=True),
            HttpRoute("GET", "/fhir/OperationDefinition/predict", definition, failure_reply),
            HttpRoute("GET", "/fhir/{path:.*}", _unknown_path, failure_reply),
            HttpRoute("POST", "/fhir/{path:.*}", _unknown_path, failure_reply),
        ]

    async def _predict(self, exchange: Exchange) -> HttpReply:
        if len(exchange.body) > MAX_BUNDLE_BYTES:
            message = f"A Bundle may have {MAX_BUNDLE_BYTES >> 20} MiB: send several, with no PDFs."
            raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        turns = self._large_turns if len(exchange.body) > _LARGE_BYTES else self._small_turns
        async with turns.turn:
            return await self._answer(exchange, turns)

    async def _answer(self, exchange: Exchange, turns: BundleTurns) -> HttpReply:
        asked = await exchange.work(read_operation, exchange.body, _query(exchange, *PARAMETERS))
        version = await self._catalog.find(asked.task, "", exchange.caller)
        mapper = await self._mapping.mapper_for(version)
        batch = ReportBatch(
            asked.task, asked.bundle, mapper, len(exchange.body), asked.pools_reports
        )
        # A large Bundle is taken in short steps, between which other requests have their turn.
        while await exchange.work(batch.decide_some):
            pass
        notes = batch.audit_notes()
        if notes and asked.constraints.purpose == pb.PURPOSE_UNSPECIFIED:
            noted = pb.RecordNotesRequest(task=asked.task, notes=notes)
            await exchange.call(self._methods["RecordNotes"], "RecordNotes", noted)
        response = None
        if specimens := await exchange.work(batch.specimens):
            request = pb.PredictRequest(
                task=asked.task,
                version=version.id.version,
                constraints=asked.constraints,
                specimens=specimens,
            )
            with turns.scoring() as may_wait:
                predict = self._methods["Predict"]
                response = await exchange.call(predict, "Predict", request, may_wait)
            for case, result in zip(batch.scored, response.results, strict=True):
                case.result = result
        writer = AnswerWriter(version.description, response, asked.is_final)
        for start in range(0, len(batch.cases), _ANSWERS_AT_A_TIME):
            await exchange.work(writer.add_cases, batch.cases[start : start + _ANSWERS_AT_A_TIME])
        return HttpReply(await exchange.work(writer.finish, batch.issues), FHIR_JSON)


def _query(exchange: Exchange, *names: str) -> dict[str, str]:
    """Returns the URL's parameters, among which FHIR's clients may put two of their own."""
    query = exchange.query(*names, "_format", "_pretty")
    if "json" not in query.get("_format", "json"):
        raise HttpError(HTTPStatus.NOT_ACCEPTABLE, "Answers are in JSON: leave out _format.")
    return query


async def _describe(resource: Json, exchange: Exchange) -> HttpReply:
    _query(exchange, "mode")
    return HttpReply(orjson.dumps(resource), FHIR_JSON)


async def _unknown_path(_exchange: Exchange) -> HttpReply:
    raise NotFoundError("This server stores no resources: POST a Bundle to /fhir/$predict.")
