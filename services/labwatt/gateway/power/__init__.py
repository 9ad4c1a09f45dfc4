"""`--power-budget`: holds a server's average power down by making bulk work wait."""
