"""The HTTP server. Only `server.py` and what it alone imports load aiohttp."""
