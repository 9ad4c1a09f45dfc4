"""What differs between tables, images and series: reading inputs, and concluding."""
