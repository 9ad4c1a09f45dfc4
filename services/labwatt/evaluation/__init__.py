"""Clinical figures and their intervals."""
