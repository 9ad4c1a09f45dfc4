"""Reads patients' timed observations from files."""
