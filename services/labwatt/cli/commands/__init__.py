"""A module for each command, which parses its options, calls a workflow and prints the result.

A module has a function of its own name, and an `EXAMPLE` for its help. It imports the workflow
inside that function, so that the help is quick. `cli/main.py` lists the commands.
"""
