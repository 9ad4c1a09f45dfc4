"""Judges whether the values that a task is sent are still like those that it was trained on."""
