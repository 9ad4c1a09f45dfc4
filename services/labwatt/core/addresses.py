"""Network addresses in the form HOST:PORT, where an IPv6 host is written in brackets."""

from urllib.parse import urlsplit


def split_address(address: str) -> tuple[str, int]:
    """Returns the host and port of an address to connect to, or raises `ValueError`."""
    mistake = ValueError(f"{address!r} is not an address: write HOST:PORT, as 127.0.0.1:9470")
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        raise mistake from None
    # A URL may hold more than an address does, such as a user's name or a path.
    if not (host and port) or join_address(host, port) != address.lower() or " " in host:
        raise mistake
    return host, port


def join_address(host: str, port: int) -> str:
    """Writes a host and a port as one address."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
