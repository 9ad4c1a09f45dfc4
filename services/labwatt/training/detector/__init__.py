"""Training the microscopy detector from boxed images."""
