"""What serving must know of a laboratory: analytes, units, values, the schema and its checks."""
