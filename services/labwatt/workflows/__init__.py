"""What a user can ask of labwatt, as functions. The Python API and the commands both call them."""
