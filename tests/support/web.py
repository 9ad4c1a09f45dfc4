"""Calls to a service's HTTP port, with the standard library's client."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPMessage, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit


class Answer(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        """The body, which must be strict JSON."""
        return json.loads(self.body, parse_constant=_refuse)


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def connect(service, tls=None):
    address = urlsplit(service.http_url).netloc
    if tls:
        return closing(HTTPSConnection(address, timeout=60, context=tls))
    return closing(HTTPConnection(address, timeout=60))


def answer_on(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())


def fetch(service, path, body=None, headers=(), tls=None):
    """A GET, or a POST if there is a body. A dict is sent as JSON."""
    body = json.dumps(body) if isinstance(body, dict) else body
    with connect(service, tls) as connection:
        connection.request("GET" if body is None else "POST", path, body, dict(headers))
        return answer_on(connection)
