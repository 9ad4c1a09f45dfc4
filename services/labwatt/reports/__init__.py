"""Renders results as self-contained HTML pages, all in one style."""
