"""Finds objects in microscope images, with OpenVINO."""
