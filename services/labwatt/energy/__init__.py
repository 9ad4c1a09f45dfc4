"""Meters, and charging requests for what they used."""
