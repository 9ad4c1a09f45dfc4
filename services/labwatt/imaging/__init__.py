"""Decodes microscope images, and measures whether they are fit to be searched."""
