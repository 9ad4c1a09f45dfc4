"""Turns each kind of file, and a data frame, into cells of text."""
