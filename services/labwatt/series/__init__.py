"""Timed observations of a patient, and the features that are computed from them."""
