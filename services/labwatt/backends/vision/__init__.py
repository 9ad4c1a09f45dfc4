"""Finding objects in microscope images with OpenVINO."""
