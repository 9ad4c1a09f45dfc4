"""Errors, records, text and array types, which every other package uses."""
