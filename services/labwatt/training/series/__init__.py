"""Trains early-warning models on timed observations."""
