"""Trains models on a table of specimens. run.py gives the steps in order."""
