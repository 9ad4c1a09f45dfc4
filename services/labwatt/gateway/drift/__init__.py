"""Keeps daily counts of each field's values beside the audit log, and judges them for alerts."""
