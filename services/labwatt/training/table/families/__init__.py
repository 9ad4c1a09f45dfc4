"""A file per model family. Each sets `FAMILIES`, and is found by being here."""
