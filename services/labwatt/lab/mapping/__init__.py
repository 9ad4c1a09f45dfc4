"""Translates a site's test codes and values into a task's own, with no new training.

`entries` holds the file that a site writes, `mapper` applies it to a task's live schema, `inputs`
gives each field its value, and `unmapped` drafts the entries that a feed still needs. Nothing here
knows how the results came, so every interface gives one specimen the same values.
"""
