"""Where providers come from."""
