"""Lets one scrape of a gateway cover the other processes of its server."""
