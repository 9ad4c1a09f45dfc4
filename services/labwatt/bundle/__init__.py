"""The format on disk, and the store of versions."""
