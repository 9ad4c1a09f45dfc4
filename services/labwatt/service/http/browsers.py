"""Keeps web pages out. A page can make its visitor's browser call any address that it can reach.

Known callers are not enough, because a browser shows its client certificate for any page.
"""

from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus

from labwatt.service.http.failures import HttpError
from labwatt.service.permissions import WebPageError
from labwatt_client.channel import is_loopback

# An old browser posts a form without Origin, and only these types let a form spell out JSON. The
# third type of form, which `curl -d` also claims to send, escapes every brace and quote.
_FORM_TYPES = ("text/plain", "multipart/")


def refuse_web_pages(headers: Mapping[str, str], must_name_loopback: bool) -> None:
    """Raises if a request has the marks of a web page. An address that a person typed has none.

    A page whose own name has been pointed at this machine shows itself only by that name, in Host.
    """
    if "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none":
        raise WebPageError("Web pages may not call this server: call it from a program.")
    if must_name_loopback and not _names_loopback(headers.get("Host", "localhost")):
        raise WebPageError(
            "This server answers only to localhost and loopback addresses: put one in Host, "
            "or start it with --callers."
        )
    if headers.get("Content-Type", "").lower().startswith(_FORM_TYPES):
        raise HttpError(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send JSON, with Content-Type: application/json."
        )


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    host, _, port = host_header.rpartition(":")
    return is_loopback((host if port.isdecimal() else host_header).lower())
