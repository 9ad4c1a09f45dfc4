"""Trains early-warning models on timed observations. run.py gives the steps in order."""
