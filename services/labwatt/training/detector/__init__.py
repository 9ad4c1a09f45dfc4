"""Trains the microscopy detector on images in which the objects are boxed."""
