"""The record of every answer."""
