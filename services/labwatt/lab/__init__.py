"""Fields, values, units, and reading a laboratory's files."""
