"""Reads MALDI-TOF spectra as instruments and their software save them."""
