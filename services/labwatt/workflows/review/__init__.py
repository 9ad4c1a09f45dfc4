"""Joins the audit log to the outcomes that came later. `run.py` has the steps in order."""
