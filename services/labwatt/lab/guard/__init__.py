"""Decides whether a specimen is of the kind that a model was shown to work on.

Training learns what the checks need and stores it in the schema. Every interface then applies
them to arrays: `values` to each value, `gaps` to what is missing, and `likeness` to the whole row.
"""
