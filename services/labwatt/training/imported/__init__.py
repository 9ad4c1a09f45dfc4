"""Turns a model that was trained elsewhere into one that the table trainer can judge and publish.

`readers/` gives each kind of model the form of a `UserModel`. `reading.py` reads the labelled file
as that model takes it, `wrapper.py` writes the graph that a server runs, and `agreement.py` checks
the graph against the user's model. `run.py` does these in turn.
"""
