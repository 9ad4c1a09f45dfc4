"""Undoes a body's Content-Encoding.

aiohttp could do this, but it would go on with a body that has been refused, and it takes half a
gzip file for a whole one.
"""

import asyncio
import zlib
from collections.abc import AsyncIterable, AsyncIterator
from http import HTTPStatus

from labwatt.core.errors import InputError
from labwatt.service.http.failures import HttpError

_PIECE_BYTES = 2**18
# With these window bits, zlib tells the two formats apart by their headers.
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32


def decoded(chunks: AsyncIterable[bytes], encoding: str) -> AsyncIterable[bytes]:
    """Returns a body's chunks as they were before the encoding, or raises `InputError`."""
    if encoding.lower() == "identity":
        return chunks
    if encoding.lower() in ("gzip", "deflate"):
        return _inflated(chunks)
    message = "The body's Content-Encoding is not known: use gzip, deflate or none."
    raise HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)


def misencoded_error() -> InputError:
    """Returns the error for a body that cannot be decoded to its end."""
    return InputError("The body is not encoded as its headers say: check them.")


async def _inflated(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    async for chunk in chunks:
        compressed = chunk
        while compressed:
            try:
                piece = inflater.decompress(compressed, _PIECE_BYTES)
            except zlib.error:
                raise misencoded_error() from None
            if inflater.unused_data:
                raise misencoded_error()
            yield piece
            compressed = inflater.unconsumed_tail
            if compressed:
                # A chunk can grow a thousandfold, so other calls get their turns meanwhile.
                await asyncio.sleep(0)
    if not inflater.eof:
        raise misencoded_error()
