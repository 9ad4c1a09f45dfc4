"""Finds the route for a request's method and path."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from http import HTTPStatus
from typing import NamedTuple, cast

from aiohttp import web

from labwatt.core.errors import NotFoundError
from labwatt.service.http.failures import HttpError
from labwatt.service.http.route import Exchange, HttpReply, HttpRoute

_MATCHES_REMEMBERED = 256


class PathMatch(NamedTuple):
    """A route, and what stood in the place of each `{name}` of its path."""

    route: HttpRoute
    path_values: Mapping[str, str]


class Paths:
    """Matches with aiohttp's router, and remembers the outcome, since callers repeat their URLs."""

    def __init__(self, routes: Iterable[HttpRoute]) -> None:
        self._router = web.UrlDispatcher()
        self._routes: dict[web.AbstractRoute, HttpRoute] = {}
        self._remembered: dict[tuple[str, str], PathMatch] = {}
        by_path = defaultdict(list)
        for route in routes:
            by_path[route.path].append(route)
        for path, its_routes in by_path.items():
            resource = self._router.add_resource(path)
            verbs = ", ".join(route.verb for route in its_routes)
            wrong_verb = HttpRoute("*", path, partial(_wrong_verb, verbs), its_routes[0].report)
            for route in (*its_routes, wrong_verb):
                self._routes[resource.add_route(route.verb, _never_called)] = route

    async def match(self, request: web.BaseRequest) -> PathMatch:
        """Returns the request's route. If it has none, that is one which says so."""
        key = request.method, request.raw_path
        if key not in self._remembered:
            if len(self._remembered) >= _MATCHES_REMEMBERED:
                self._remembered.clear()
            found = await self._router.resolve(cast("web.Request", request))
            route = self._routes.get(found.route) or HttpRoute("*", "", _unknown_path)
            self._remembered[key] = PathMatch(route, dict(found))
        return self._remembered[key]


async def _never_called(_request: web.Request) -> web.StreamResponse:
    """Stands in for the handler that the router requires."""
    raise NotImplementedError


async def _wrong_verb(verbs: str, _exchange: Exchange) -> HttpReply:
    message = f"Call this path with {verbs}."
    raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, message, {"Allow": verbs})


async def _unknown_path(_exchange: Exchange) -> HttpReply:
    raise NotFoundError(
        "This server has no such path: see /v1/openapi.json, or /v2 for Open Inference."
    )
