"""Decodes microscope images, checks their quality, and does the geometry of boxes.

A field, here and in the detector, is one photographed field of view.
"""
