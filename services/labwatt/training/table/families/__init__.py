"""The model families. Every module here is imported, and lists its own in `FAMILIES`."""
