"""Child processes: their environment, sandbox and number."""
