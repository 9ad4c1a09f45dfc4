"""Trains the table families on MALDI-TOF spectra, with a row for each isolate."""
